/* Revises each process's waits by what else it shows: adds those in calls that are not traced, and marks
 * those that hold nothing up. */
#pragma once

#include "decoder/job/model.h"

void inferred_waits_find(struct process *process); /* after completion_find */
