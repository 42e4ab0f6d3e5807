{% set name = model.name %}
{% set real = model.real %}
/* {{ mark }} The interface of FMI 2.0 for co-simulation.
 *
 * A step from t to t + h runs every sample whose time is at least t and less than t + h.
 */
#include "{{ name }}.h"

#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"

#define GUID "{{ guid }}"

/* A value reference counts through the inputs, and then through the outputs. */
enum {
    INPUTS = {{ model.inputs | sum(attribute="signal.size") }},
    OUTPUTS = {{ model.outputs | sum(attribute="signal.size") }}
};
static const double DT = {{ dt }};
static const double EARLY = 1e-3; /* of a sample: the importer's clock may have drifted by rounding */

typedef struct {
    char guid[sizeof GUID];
    {{ name }}_state model;
    {{ real }} values[INPUTS + OUTPUTS];
    double start;
} Saved;

typedef struct {
    Saved now;
    {{ name }}_state trial;
    {{ name }}_inputs in;
    {{ name }}_outputs out;
    fmi2CallbackFunctions callbacks;
    char name[];
} Instance;

static fmi2Status refuse(fmi2Component c, const char *why)
{
    Instance *it = c;
    if (it && it->callbacks.logger) {
        it->callbacks.logger(it->callbacks.componentEnvironment, it->name, fmi2Error,
            "logStatusError", "%s", why);
    }
    return fmi2Error;
}

static int run_sample(Instance *it, {{ name }}_state *state)
{
    memcpy(&it->in, it->now.values, INPUTS * sizeof({{ real }}));
    int fault = {{ name }}_step(state, &it->in, &it->out);
    if (!fault) memcpy(it->now.values + INPUTS, &it->out, sizeof it->out);
    return fault;
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Status fmi2Reset(fmi2Component c)
{
    Saved *now = &((Instance *)c)->now;
    memset(now, 0, sizeof *now);
    memcpy(now->guid, GUID, sizeof GUID);
    {{ name }}_init(&now->model);
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
    const fmi2CallbackFunctions *callbacks, fmi2Boolean visible, fmi2Boolean logging)
{
    (void)resources, (void)visible, (void)logging;
    if (!name || type != fmi2CoSimulation || !guid || strcmp(guid, GUID)) return NULL;
    Instance *it = calloc(1, sizeof *it + strlen(name) + 1);
    if (!it) return NULL;
    strcpy(it->name, name);
    if (callbacks) memcpy(&it->callbacks, callbacks, sizeof *callbacks);
    fmi2Reset(it);
    return it;
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
    fmi2Real start, fmi2Boolean has_stop, fmi2Real stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    ((Instance *)c)->now.start = start;
    return fmi2OK;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real t, fmi2Real h, fmi2Boolean is_final)
{
    Instance *it = c;
    double samples = (t + h - it->now.start) / DT - EARLY;
    (void)is_final;
    if (!(h >= 0 && samples < 9e18)) return refuse(c, "the step must be finite and not negative.");
    while ((double)it->now.model.tick < samples) {
        int fault = run_sample(it, &it->now.model);
        if (fault) return refuse(c, {{ name }}_fault_text(fault));
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
    fmi2Real values[])
{
    Instance *it = c;
    if (it->now.model.tick == 0) { /* Until the first step, the outputs show what it would give. */
        it->trial = it->now.model;
        run_sample(it, &it->trial);
    }
    for (size_t i = 0; i < count; i++) {
        if (references[i] >= INPUTS + OUTPUTS) return refuse(c, "there is no such variable.");
        values[i] = it->now.values[references[i]];
    }
    return fmi2OK;
}

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
    const fmi2Real values[])
{
    for (size_t i = 0; i < count; i++) {
        if (references[i] + 1.0 > INPUTS) return refuse(c, "only an input can be set.");
        ((Instance *)c)->now.values[references[i]] = ({{ real }})values[i];
    }
    return fmi2OK;
}

static fmi2Status copy_state(fmi2Component c, const void *source, fmi2FMUstate *state)
{
    if (!*state && !(*state = malloc(sizeof(Saved)))) return refuse(c, "there is no memory left.");
    memcpy(*state, source, sizeof(Saved));
    return fmi2OK;
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state)
{
    return copy_state(c, &((Instance *)c)->now, state);
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state)
{
    if (!state) return refuse(c, "there is no state to set.");
    memcpy(&((Instance *)c)->now, state, sizeof(Saved));
    return fmi2OK;
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state)
{
    (void)c;
    free(*state);
    *state = NULL;
    return fmi2OK;
}

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size)
{
    (void)c, (void)state;
    *size = sizeof(Saved);
    return fmi2OK;
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size)
{
    if (!state || size < sizeof(Saved)) return refuse(c, "there is no state, or no room for it.");
    memcpy(bytes, state, sizeof(Saved));
    return fmi2OK;
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size,
    fmi2FMUstate *state)
{
    if (size != sizeof(Saved) || memcmp(bytes, GUID, sizeof GUID)) {
        return refuse(c, "this is not a state of this FMU.");
    }
    *state = NULL;
    return copy_state(c, bytes, state);
}

/* The standard requires the rest, though this model has no use for them. */
{% macro stub(function, parameters, outcome) %}

fmi2Status fmi2{{ function }}(fmi2Component c{% for type, own in parameters %}, {{ type }} {{ own }}{% endfor %})
{
    (void)c{% for _, own in parameters %}, (void){{ own }}{% endfor %};
    return {{ outcome }};
}
{%- endmacro %}
{% set some = [("const fmi2ValueReference *", "references"), ("size_t", "count")] %}
{% set unsupported = 'refuse(c, "this FMU does not support that.")' %}
{% for function in "EnterInitializationMode", "ExitInitializationMode", "Terminate" %}
{{ stub(function, [], "fmi2OK") }}
{% endfor %}
{{ stub("SetDebugLogging", [("fmi2Boolean", "on"), ("size_t", "count"), ("const fmi2String *", "names")], "fmi2OK") }}
{% for type in "Integer", "Boolean", "String" %}
{% for verb, const in ("Get", ""), ("Set", "const ") %}
{{ stub(verb ~ type, some + [(const ~ "fmi2" ~ type ~ " *", "values")], 'count ? refuse(c, "every variable is a Real.") : fmi2OK') }}
{% endfor %}
{% endfor %}
{{ stub("CancelStep", [], unsupported) }}
{{ stub("SetRealInputDerivatives", some + [("const fmi2Integer *", "orders"), ("const fmi2Real *", "values")], unsupported) }}
{{ stub("GetRealOutputDerivatives", some + [("const fmi2Integer *", "orders"), ("fmi2Real *", "values")], unsupported) }}
{{ stub("GetDirectionalDerivative", some + [("const fmi2ValueReference *", "knowns"), ("size_t", "known"), ("const fmi2Real *", "seeds"), ("fmi2Real *", "values")], unsupported) }}
{% for type in "", "Real", "Integer", "Boolean", "String" %}
{{ stub("Get" ~ type ~ "Status", [("const fmi2StatusKind", "kind"), ("fmi2" ~ (type or "Status") ~ " *", "value")], "fmi2Discard") }}
{% endfor %}
