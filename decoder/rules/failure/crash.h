/* Fatal signals, in a process or in the children that it depends on. */
#pragma once

#include "decoder/rules/failure/failure.h"

/* An abort is apart from other faults, since programs abort over errors that say more. */
examiner examine_fault, examine_abort, examine_children;
