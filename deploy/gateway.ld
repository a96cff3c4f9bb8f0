/* A panic ends the gateway, and it has no symbols for a backtrace, so its Rust code needs no unwind
   tables. They take a megabyte, and rustc's own switch for them has no effect under LTO. The C
   libraries keep theirs, or the unwinder would abort when RUST_BACKTRACE asks for a backtrace. */
SECTIONS { /DISCARD/ : { *.rcgu.o(.eh_frame) } } INSERT AFTER .text;
