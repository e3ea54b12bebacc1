/* Connections that were never made: each is held against the listeners of the whole run. */
#pragma once

#include "decoder/rules/failure/failure.h"

examiner examine_connect;
