/* A panic ends the gateway, and it has no symbols for a backtrace, so it needs no unwind tables.
   They take a megabyte, and rustc's own switch for them has no effect under LTO. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
