/* The last operations of a few ranks. In a job that hung, that is the time before it stopped. */
#pragma once

#include "decoder/report/page/html.h"

void page_timeline(const struct page *page);
