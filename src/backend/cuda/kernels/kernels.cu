#include "primitives.cuh"

#include "all.cuh"
