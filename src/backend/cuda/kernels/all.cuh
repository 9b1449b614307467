/* Every kernel. Include the primitives, or a stand-in for them, first. */
#pragma once

#include "attention.cuh"
#include "best.cuh"
#include "deltanet_chunked.cuh"
#include "matmul.cuh"
#include "matvec.cuh"
#include "prepare.cuh"
#include "tower.cuh"
