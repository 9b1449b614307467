#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/affix.h"
#include "formats/image/image.h"

static const char SCHEME[] = "data:", ENCODING[] = ";base64";

/* OpenSSL's decoder of unbroken text is the faster by far, but takes '=' for a digit. Gives how
 * many digits it has read: none if they are wrapped or wrong. */
static size_t decode_unbroken(const char *text, size_t size, uint8_t *bytes)
{
    const char *padding = memchr(text, '=', size);
    int n = (int)(padding ? (size_t)(padding - text) : size) / 4 * 4;
    return EVP_DecodeBlock(bytes, (const uint8_t *)text, n) == n / 4 * 3 ? (size_t)n : 0;
}

/* Lines may be wrapped, and padding left out. */
static bool decode(EVP_ENCODE_CTX *decoder, const char *text, size_t size, uint8_t *bytes,
                   size_t *n_bytes)
{
    size_t n_read = decode_unbroken(text, size, bytes);
    text += n_read;
    size -= n_read;
    bytes += n_read / 4 * 3;
    int n_main = 0, n_padded = 0, n_last = 0;
    EVP_DecodeInit(decoder);
    if (EVP_DecodeUpdate(decoder, bytes, &n_main, (const uint8_t *)text, (int)size) < 0)
        return false;
    int n_missing = -EVP_ENCODE_CTX_num(decoder) & 3;
    if (EVP_DecodeUpdate(decoder, bytes + n_main, &n_padded, (const uint8_t *)"===", n_missing) <
            0 ||
        EVP_DecodeFinal(decoder, bytes + n_main + n_padded, &n_last) < 0)
        return false;
    *n_bytes = n_read / 4 * 3 + (size_t)n_main + (size_t)n_padded + (size_t)n_last;
    return true;
}

sankan_status sk_read_data_url(const char *url, size_t size, sk_buffer *bytes, sankan_error *err)
{
    if (!sk_starts_like(url, SCHEME))
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "is not a data: URL, and no address or path is opened; send its bytes as "
                       "data:image/png;base64,...");
    const char *comma = memchr(url, ',', size);
    if (!comma || (size_t)(comma - url) < strlen(ENCODING) || size > INT_MAX ||
        !sk_starts_like(comma - strlen(ENCODING), ENCODING))
        return sk_fail(err, SANKAN_E_ARGUMENT, "has a data: URL without ;base64, before its data");

    size_t n_digits = size - (size_t)(comma + 1 - url), start = bytes->size, n_bytes = 0;
    uint8_t *room = sk_buffer_extend(bytes, (n_digits / 4 + 1) * 3);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    /* OpenSSL would take the '-' of base64's URL-safe alphabet for the end. */
    sankan_status status =
        !room || !decoder ? sk_out_of_memory(err)
        : !memchr(comma, '-', n_digits + 1) && decode(decoder, comma + 1, n_digits, room, &n_bytes)
            ? SANKAN_OK
            : sk_fail(err, SANKAN_E_FORMAT, "has data that is not standard base64");
    EVP_ENCODE_CTX_free(decoder);
    sk_buffer_truncate(bytes, start + n_bytes);
    return status;
}
