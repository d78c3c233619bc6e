#define SHARDED
#include "clone.cu"
