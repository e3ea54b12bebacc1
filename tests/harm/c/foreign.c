/* For another C library, without its headers or start files. Prints a line, and runs $THEN if that is set. */
int puts(const char *text);
int fflush(void *stream);
int system(const char *command);
char *getenv(const char *name);
_Noreturn void exit(int status);

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void begin(void) {
    puts("hello");
    fflush(0);
    const char *command = getenv("THEN");
    exit(command && system(command)); /* NOLINT(cert-env33-c) */
}
