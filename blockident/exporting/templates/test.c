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
            if (value == wanted || (isnan(value) && isnan(wanted))) {
                identical++;
            } else if (!(fabs(value - wanted) <= TOLERANCE * scale[i])) {
                printf("FAILED at sample %ld: output %ld is %.17g, not %.17g\n", k, i, value, wanted);
                return 1;
            }
        }
    }
    printf("PASSED: %ld samples; %ld of %ld values are identical\n", (long)SAMPLES, identical,
        (long)SAMPLES * OUTPUTS);
    return 0;
}
