/* speedscope's JSON: a "sampled" profile for each event and thread, in time order. */
#pragma once

#include "formats/exporter.h"

extern const struct exporter speedscope_exporter;
