#pragma once

#error "the simulated node does not run CUB: leave its calls out where FERRY_SIMULATED is defined"
