;; Less than any pattern does, as an Extism plugin: it copies the task into its own memory, and
;; answers `null` without looking at it. It has no WASI, no table and no allocator.
(module
  (import "extism:host/env" "input_length" (func $input_length (result i64)))
  (import "extism:host/env" "input_load_u8" (func $input_load_u8 (param i64) (result i32)))
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "store_u64" (func $store_u64 (param i64 i64)))
  (import "extism:host/env" "output_set" (func $output_set (param i64 i64)))
  (memory (export "memory") 1)
  (data (i32.const 0) "null")

  (func (export "classify") (result i32)
    (local $at i64) (local $length i64) (local $answer i64)
    (local.set $length (call $input_length))
    (loop $copy
      (i32.store8 offset=8 (i32.wrap_i64 (local.get $at)) (call $input_load_u8 (local.get $at)))
      (local.set $at (i64.add (local.get $at) (i64.const 1)))
      (br_if $copy (i64.lt_u (local.get $at) (local.get $length))))

    (local.set $answer (call $alloc (i64.const 8)))
    (call $store_u64 (local.get $answer) (i64.load (i32.const 0)))
    (call $output_set (local.get $answer) (i64.const 4))
    (i32.const 0)))
