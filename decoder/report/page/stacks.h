/* All ranks' stacks as one tree, from the outermost frame to where they part and on. */
#pragma once

#include "decoder/report/page/html.h"

void page_stacks(const struct page *page);
