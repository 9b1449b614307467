/* Embeds the compiled kernels. The build names their file in SK_CUDA_IMAGE when it has nvcc. */
#include <stdint.h>

#ifdef SK_CUDA_IMAGE
__asm__(".section .rodata\n"
        ".global sk_cuda_image, sk_cuda_image_size\n"
        ".hidden sk_cuda_image, sk_cuda_image_size\n"
        ".balign 64\n"
        "sk_cuda_image: .incbin \"" SK_CUDA_IMAGE "\"\n"
        "1: .balign 8\n"
        "sk_cuda_image_size: .quad 1b - sk_cuda_image\n"
        ".previous");
#else
const unsigned char sk_cuda_image[64] = {0};
const uint64_t sk_cuda_image_size = 0;
#endif
