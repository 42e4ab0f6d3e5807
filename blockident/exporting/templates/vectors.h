{% set name = model.name %}
/* {{ mark }} Each row is one sample, as its engine ran it. */
#if {{ name }}_DIGEST != {{ model.digest }}
#error "This file and {{ name }}.h are from different exports."
#endif

enum {
    SAMPLES = {{ steps }},
    INPUTS = sizeof({{ name }}_inputs) / sizeof({{ model.real }}),
    OUTPUTS = sizeof({{ name }}_outputs) / sizeof({{ model.real }})
};

static const {{ model.real }} given[SAMPLES][INPUTS] = {
{{ inputs | body }}
};

static const {{ model.real }} expected[SAMPLES][OUTPUTS] = {
{{ outputs | body }}
};
