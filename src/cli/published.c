/* From PrismML's fork of llama.cpp, as recorded by ahtx/kindi, kotoba-lang/aiueos and
 * cool-japan/oxibonsai; and for the 1-bit files, from stfurkan/bitgpu. */
#include "check.h"

/* clang-format off */
#define BONSAI_2_27B_PTQ1_0 5946648928, "Ternary-Bonsai-2-27B-PTQ1_0"
#define BONSAI_2_27B_PQ2_0 7206168928, "Ternary-Bonsai-2-27B-PQ2_0"
#define BONSAI_2_4B_PTQ1_0 949549920, "Ternary-Bonsai-2-4B-PTQ1_0"

#define FRANCE "The capital of France is", {760, 6511, 314, 9338, 369}
#define JAPAN "The capital of Japan is", {760, 6511, 314, 6124, 369}
#define FRANCE_AND_JAPAN "The capital of France is Paris. The capital of Japan is", \
    {785, 6722, 315, 9625, 374, 12095, 13, 576, 6722, 315, 6323, 374}
#define TOKYO_AND_WASHINGTON {26194, 13, 576, 6722, 315, 279, 3639, 4180, 374, 6515, 11, 422, 727}

/* Packings only store the weights, so what was published from one holds for the other. */
#define CASES_OF_BONSAI_2_27B(file) \
    {file, FRANCE, .continuation = {11751, 13, 198, 760, 6511, 314, 9564, 369, 19241, 13, 198, \
                                    760, 6511, 314, 14898, 369, 21047}}, \
    {file, JAPAN, .continuation = {25358, 13, 198, 760, 6511, 314, 9338, 369, 11751}, \
     .odds = {{0, 25358, -0.4143}, {0, 198, -3.0708}, {0, 25, -3.7602}, {0, 31586, -3.8238}, \
              {0, 264, -3.9813}, {0, 271, -4.1400}, {1, 13, -0.3398}, {1, 11, -1.7321}}}, \
    {file, "Hello", .continuation = {11, 353, 2688, 264, 5286, 303, 279, 3694}}, \
    {file, "Once upon a time, in a small village by the sea,", \
     {12162, 5028, 264, 854, 11, 303, 264, 2526, 13721, 539, 279, 9117, 11}, \
     .continuation_text = " there lived a young girl named Elara. She had a passion for the ocean"}

static const cli_published CASES[] = {
    CASES_OF_BONSAI_2_27B(BONSAI_2_27B_PTQ1_0),
    CASES_OF_BONSAI_2_27B(BONSAI_2_27B_PQ2_0),
    {BONSAI_2_4B_PTQ1_0, FRANCE, .continuation = {11751, 13, 198, 760, 6511, 314}},
    {BONSAI_2_4B_PTQ1_0, "def add_two_numbers(", {727, 884, 22517, 31871, 7},
     .continuation = {198, 262, 264, 25, 514, 11, 198, 262, 292, 25, 514, 11, 198, 8, 1411, 514, 25}},
    {248302272, "Bonsai-1.7B-Q1_0", FRANCE_AND_JAPAN, .continuation = TOKYO_AND_WASHINGTON},
    {572270624, "Bonsai-4B-Q1_0", FRANCE_AND_JAPAN, .continuation = TOKYO_AND_WASHINGTON},
    {1158654496, "Bonsai-8B-Q1_0", FRANCE_AND_JAPAN,
     .continuation = {26194, 13, 576, 6722, 315, 9856, 374, 19846}},
    {0},
};
/* clang-format on */

const cli_published *cli_published_cases(void)
{
    return CASES;
}
