/* mutate_checkpoint MODEL FILE SIZE ROUNDS: damages the first SIZE bytes of FILE, one of MODEL's,
 * in seeded ways. Each time the model must open and be readable or be refused with a message.
 * Prints how many times it was refused. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint_rows.h"

static uint64_t draw(uint64_t *counter, uint64_t limit)
{
    ++*counter;
    return XXH3_64bits(counter, sizeof *counter) % limit;
}

static void mutate(uint8_t *bytes, size_t size, uint64_t *counter)
{
    static const uint64_t extremes[] = {0, 1, 255, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};
    size_t at = draw(counter, size - sizeof(uint64_t));
    /* Changing a digit keeps JSON valid, so the damage gets past the parser. */
    size_t digit = at;
    while (digit + 1 < size && (bytes[digit] < '0' || bytes[digit] > '9')) digit++;
    switch (draw(counter, 4)) {
    case 0: bytes[at] ^= (uint8_t)(1 << draw(counter, 8)); break;
    case 1: bytes[at] = (uint8_t)draw(counter, 256); break;
    case 2: bytes[digit] = (uint8_t) "0123456789-"[draw(counter, 11)]; break;
    default:
        memcpy(bytes + at, &extremes[draw(counter, SK_COUNT(extremes))], 4 << draw(counter, 2));
    }
}

static bool is_refused(const char *model, uint64_t *counter)
{
    sk_checkpoint *checkpoint;
    sankan_error err = {""};
    if (sk_checkpoint_open(&checkpoint, model, &err)) {
        if (!*err.message) abort();
        return true;
    }
    const sk_tensor *tensor = matrix_at(checkpoint, draw(counter, count_matrices(checkpoint)));
    if (tensor->n_rows) hash_matrix(tensor);
    sk_checkpoint_close(checkpoint);
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 5) return 2;
    size_t size = strtoul(argv[3], NULL, 10), n_rounds = strtoul(argv[4], NULL, 10), n_refused = 0;
    int file = open(argv[2], O_RDWR);
    uint8_t *original = malloc(2 * size);
    if (!original || read(file, original, size) != (ssize_t)size) abort();
    uint8_t *damaged = original + size;
    uint64_t counter = 0;
    for (size_t round = 0; round < n_rounds; round++) {
        memcpy(damaged, original, size);
        for (size_t i = 0; i <= round % 2; i++) mutate(damaged, size, &counter);
        if (pwrite(file, damaged, size, 0) != (ssize_t)size) abort();
        n_refused += is_refused(argv[1], &counter);
    }
    printf("%zu\n", n_refused);
    free(original);
    return close(file);
}
