/* The reference diagram with every size fixed and no dispatch: the limit for this algorithm.
 *
 * An ARX plant, the least-squares factor with its guards, and the covariance read out of it.
 * What only forgetting, an enable or a start without a prior needs is left out.
 */
#include <math.h>
#include <stddef.h>
#include <string.h>

enum { N = 4 };
static const double UNUSABLE = 1e150, NEGLIGIBLE = 1e-300;

typedef struct {
    double U[N][N + 1], d[N], J, W;
} Factor;

static double absorb(Factor *f, double x[N + 1]) {
    double w = 1.0;
    f->W += w;
    for (int i = 0; i < N; i++) {
        double xi = x[i], q = w * xi * xi, d = f->d[i] + q;
        if (q == 0.0 || d < NEGLIGIBLE) continue;
        double c = f->d[i] / d, s = w * xi / d;
        w *= c;
        f->d[i] = d;
        for (int k = i + 1; k <= N; k++) {
            double old = x[k];
            x[k] = old - xi * f->U[i][k];
            f->U[i][k] = c > 0.5 ? f->U[i][k] + s * x[k] : c * f->U[i][k] + s * old;
        }
    }
    f->J += w * x[N] * x[N];
    return x[N] * sqrt(w);
}

static void solve(const Factor *f, double theta[N]) {
    for (int i = N - 1; i >= 0; i--) {
        double value = f->U[i][N];
        for (int k = N - 1; k > i; k--) value -= f->U[i][k] * theta[k];
        theta[i] = value;
    }
}

static void read_covariance(const Factor *f, double P[N][N]) {
    double V[N][N];
    for (int i = N - 1; i >= 0; i--) {
        V[i][i] = 1.0 / f->d[i];
        for (int k = i + 1; k < N; k++) V[i][k] = -f->U[i][k];
        for (int j = i + 1; j < N; j++)
            for (int k = j + 1; k < N; k++) V[i][k] -= f->U[i][j] * V[j][k];
    }
    for (int i = 0; i < N; i++)
        for (int j = i; j < N; j++) {
            double total = V[j][j] * (i == j ? 1.0 : V[i][j]);
            for (int k = j + 1; k < N; k++) total += V[i][k] * V[k][k] * V[j][k];
            P[i][j] = P[j][i] = total;
        }
}

/* Returns the sum of squares, so that the compiler cannot drop the work behind it. */
double run(size_t steps, double prior, const double *restrict u, const double *restrict e,
           double (*restrict parameters)[N], double *restrict errors,
           double (*restrict covariance)[N][N]) {
    Factor f = {0};
    double theta[N] = {0}, y1 = 0, y2 = 0, u1 = 0, u2 = 0;
    for (int i = 0; i < N; i++) f.d[i] = 1.0 / prior;
    for (size_t k = 0; k < steps; k++) {
        double y = e[k] + u1 + 0.5 * u2 + 1.5 * y1 - 0.7 * y2;
        double x[N + 1] = {-y1, -y2, u1, u2, y}, prediction = 0.0;
        int usable = 1;
        for (int i = 0; i < N; i++) prediction += theta[i] * x[i];
        for (int i = 0; i <= N; i++) usable &= fabs(x[i]) < UNUSABLE;
        errors[k] = usable ? y - prediction : NAN;
        if (usable) absorb(&f, x);
        solve(&f, theta);
        memcpy(parameters[k], theta, sizeof theta);
        read_covariance(&f, covariance[k]);
        y2 = y1, y1 = y, u2 = u1, u1 = u[k];
    }
    return f.J / f.W;
}
