/* Goes into every C and C++ program: it flushes stdout on the manifest's flush_signal, and unbuffers it for a stream.
   It includes no header and uses only reserved names, so that it cannot change what the program's own source means. */
#ifdef __cplusplus
/* std::cout and its flush(), which are linked only if the program uses them. */
extern char __stockade_cout __asm__("_ZSt4cout") __attribute__((__weak__));
extern void __stockade_flush(void *) __asm__("_ZNSo5flushEv") __attribute__((__weak__));
#endif
extern void *__stockade_stdout __asm__("stdout");
extern int __stockade_fflush(void *) __asm__("fflush");
extern int __stockade_setvbuf(void *, char *, int, __SIZE_TYPE__) __asm__("setvbuf");
extern char *__stockade_getenv(const char *) __asm__("getenv");
extern void __stockade_exit(int) __asm__("_Exit");
extern void *__stockade_signal(int, void (*)(int)) __asm__("__sysv_signal");

static void __stockade_flush_and_die(int __number) {
    __stockade_fflush(__stockade_stdout);
#ifdef __cplusplus
    if (&__stockade_cout && __stockade_flush) __stockade_flush(&__stockade_cout);
#endif
    __stockade_exit(128 + __number);
}

__attribute__((__constructor__(101))) static void __stockade_start(void) {
    __stockade_signal(64, __stockade_flush_and_die);
    if (__stockade_getenv("STOCKADE_UNBUFFERED")) __stockade_setvbuf(__stockade_stdout, 0, 2 /* _IONBF */, 0);
}
