/* An operation or a creation that every member has come to, and that does not end. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_transport_stall;
