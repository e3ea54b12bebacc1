/* The wait graph between the page's rows. Arrows lead down to the ranks that hold the others up. */
#pragma once

#include "decoder/report/page/html.h"

void page_waits(const struct page *page);
