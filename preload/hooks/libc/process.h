/* Exits, the statuses that parents collect, and the signals that processes send. */
#pragma once

/* For exit and _exit. One that comes from the handler of a fatal signal is recorded as that crash. */
void process_exits(int status);
