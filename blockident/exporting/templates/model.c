{% set name = model.name %}
/* {{ mark }} Change the diagram and export it again, instead of editing this. */
#include "{{ name }}.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#if {{ name }}_DIGEST != {{ model.digest }}
#error "This file and {{ name }}.h are from different exports."
#endif

/* The results are the engine's only if each operation is rounded as it is written. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Compile without fast maths: this code relies on NaN, and on the order of its sums."
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#elif !defined(_MSC_VER)
#pragma STDC FP_CONTRACT OFF
#endif

/* With the sizes built in, GCC's optimiser finds indices out of range in branches that these sizes
 * never take, such as one for a polynomial of order 0. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 7
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Waggressive-loop-optimizations"
#endif

{{ model.file.constants | code }}

{{ model.file.types | code }}
{% if model.constant_members %}
static const struct {
{{ model.constant_members | body }}
} constants = {
{{ model.constant_values | body }}
};

{% endif %}
{{ model.file.functions | code }}
void {{ name }}_init({{ name }}_state *s)
{
    memset(s, 0, sizeof *s);
{{ model.init | body }}
}

int {{ name }}_step({{ name }}_state *s, const {{ name }}_inputs *in, {{ name }}_outputs *out)
{
    int fault = s->fault;
    if (fault) return fault;
{% if not model.inputs %}
    (void)in;
{% endif %}

{{ model.step | body }}
    s->tick++;
    return 0;
}

const char *{{ name }}_fault_text(int fault)
{
    switch (fault) {
    case 0: return "no fault";
{% for line in model.fault_cases() %}
    {{ line }}
{% endfor %}
    default: return "an unknown fault";
    }
}
