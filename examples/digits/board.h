/* What startup.c gives to the application. */
#pragma once

/* To the console of the debugger, or of QEMU. */
void print(const char *text);
