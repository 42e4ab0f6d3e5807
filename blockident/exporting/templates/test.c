{% set name = model.name %}
/* {{ mark }} It replays the test vectors, and returns 0 if they all match.
 *
 *     cc -std=c99 -O2 {{ name }}.c {{ name }}_test.c -lm -o {{ name }}_test && ./{{ name }}_test
 */
#include "{{ name }}.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "{{ name }}_vectors.h"

{% if tolerance %}
/* Of each output's largest value. Maths libraries differ in the last place. */
{% else %}
/* The code uses only operations that IEEE 754 defines exactly, so every bit must match. */
{% endif %}
static const double TOLERANCE = {{ tolerance }};

int main(void)
{
    static {{ name }}_state state;
    static {{ name }}_inputs in;
    static {{ name }}_outputs out;
    static {{ model.real }} found[OUTPUTS];
    static double scale[OUTPUTS];
    long identical = 0;
    double worst = 0;

    for (long k = 0; k < SAMPLES; k++) {
        for (long i = 0; i < OUTPUTS; i++) {
            if (isfinite(expected[k][i])) scale[i] = fmax(scale[i], fabs(expected[k][i]));
        }
    }

    {{ name }}_init(&state);
    for (long k = 0; k < SAMPLES; k++) {
        memcpy(&in, given[k], sizeof in);
        int fault = {{ name }}_step(&state, &in, &out);
        if (fault) {
            printf("FAILED at sample %ld: %s\n", k, {{ name }}_fault_text(fault));
            return 1;
        }
        memcpy(found, &out, sizeof out);
        for (long i = 0; i < OUTPUTS; i++) {
            double value = found[i], wanted = expected[k][i];
            int is_same = isnan(wanted) ? isnan(value) : !memcmp(&value, &wanted, sizeof value);
            double error = is_same || value == wanted ? 0 : fabs(value - wanted) / scale[i];
            if (!is_same && !(TOLERANCE > 0 && error <= TOLERANCE)) {
                printf("FAILED at sample %ld: output %ld is %.17g, not %.17g\n", k, i, value, wanted);
                return 1;
            }
            identical += is_same != 0;
            worst = fmax(worst, error);
        }
    }
    printf("PASSED: %ld samples; %ld of %ld values are identical\n", (long)SAMPLES, identical,
        (long)SAMPLES * OUTPUTS);
    if (worst > 0) printf("The largest error is %.2g of an output's size; %g is allowed\n", worst, TOLERANCE);
    return 0;
}
