{% set name = model.name %}
/* {{ mark }} Change the diagram and export it again, instead of editing this.
 *
 * Call {{ name }}_init once, and then {{ name }}_step {{ "every %r seconds" % model.plan.dt if model.plan.dt else "at every sample" }}.
 * An estimator skips an input of NAN as a missing sample. For a plant or a controller, NAN is a
 * fault, unless a FillGaps stands in front of it.
 */
#ifndef {{ name }}_H_INCLUDED
#define {{ name }}_H_INCLUDED

#include <stdint.h>

/* The digest of the code and its parameters, by which the files of one export know each other. */
#define {{ name }}_DIGEST {{ model.digest }}

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
{{ model.declarations(model.inputs) | body }}
} {{ name }}_inputs;

typedef struct {
{{ model.declarations(model.outputs) | body }}
} {{ name }}_outputs;

{{ model.state_types | code }}
/* All that changes. It holds no pointers, so a copy of it is a checkpoint. */
typedef struct {
    int64_t tick; /* the number of steps so far */
    int fault;
{% if model.has_time %}
    {{ model.real }} t[1]; /* in seconds */
{% endif %}
{{ model.state | body }}
} {{ name }}_state;

/* Put the state as it is before the first sample. */
void {{ name }}_init({{ name }}_state *s);

/* Run one sample. Return 0, or the number of a fault. After a fault the outputs are left as they
 * were, and every step returns that number until the state is initialised again. */
int {{ name }}_step({{ name }}_state *s, const {{ name }}_inputs *in, {{ name }}_outputs *out);

/* Return the name of the block that had a fault, and what went wrong. */
const char *{{ name }}_fault_text(int fault);

#ifdef __cplusplus
}
#endif

#endif
