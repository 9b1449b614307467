/* The CPU back end is compiled again to call these. With SANKAN_FAULT set, every tier but plain C
 * makes a mistake of the kind that a wrong kernel would. */
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/matrix/project.h"
#include "backend/cpu/mixers.h"

static bool has_fault(const char *name)
{
    const char *fault = getenv("SANKAN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* Loses one row in 64 of the feed-forward's first product. */
void faulty_project(const sk_projector *projector, const sk_projection *projection)
{
    sk_project(projector, projection);
    if (projector->rows == &sk_rows_c || projection->epilogue != SK_SWIGLU || !has_fault("matrix"))
        return;
    for (size_t i = 0; i < projector->batch->n_rows * projection->matrices[0]->n_rows; i += 64)
        projection->outputs[0][i] = 0;
}

/* Loses the last head's queries, or what earlier steps put in the pages. */
void faulty_attend(const sk_mixers *mixers, const sk_attention *attention)
{
    size_t head = attention->shape.head_width, row = attention->shape.n_heads * head;
    if (mixers->kernels != &sk_mixers_c && has_fault("attention"))
        for (size_t i = 1; i <= mixers->batch->n_rows; i++)
            memset(attention->query + i * row - head, 0, head * sizeof(float));
    const sk_segment *segment = mixers->batch->segments;
    size_t page_size = sk_mixers_page_size(&attention->shape);
    if (mixers->kernels != &sk_mixers_c && has_fault("pages"))
        for (size_t i = 0; i < segment->length / SK_PAGE_POSITIONS; i++)
            memset((char *)attention->pages + (size_t)segment->pages[i] * page_size, 0, page_size);
    sk_mixers_attend(mixers, attention);
}

/* Swaps the two gates. */
void faulty_deltanet(const sk_mixers *mixers, const sk_deltanet *deltanet)
{
    sk_deltanet operation = *deltanet;
    if (mixers->kernels != &sk_mixers_c && has_fault("deltanet")) {
        operation.alpha = deltanet->beta;
        operation.beta = deltanet->alpha;
    }
    sk_mixers_deltanet(mixers, &operation);
}
