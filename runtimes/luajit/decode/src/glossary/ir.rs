//! IR opcodes. A guard is a check that leaves the trace, by an exit, when it fails.

pub fn explain(opcode: &str) -> Option<&'static str> {
    Some(match opcode {
        "LT" => "Leaves the trace unless left < right.",
        "GE" => "Leaves the trace unless left >= right.",
        "LE" => "Leaves the trace unless left <= right.",
        "GT" => "Leaves the trace unless left > right.",
        "ULT" => "Leaves the trace unless left < right: unsigned for integers, and a NaN passes.",
        "UGE" => "Leaves the trace unless left >= right: unsigned for integers, and a NaN passes.",
        "ULE" => "Leaves the trace unless left <= right: unsigned for integers, and a NaN passes.",
        "UGT" => "Leaves the trace unless left > right: unsigned for integers, and a NaN passes.",
        "EQ" => "Leaves the trace unless both operands are equal.",
        "NE" => "Leaves the trace if both operands are equal.",
        "ABC" => "Leaves the trace unless an index lies within a table's array part.",
        "RETF" => {
            "Returns below the frame where the trace began, and leaves unless the caller is the recorded one."
        }
        "NOP" => "An instruction that was optimised away.",
        "BASE" => "The address of the Lua stack frame where the trace starts.",
        "PVAL" => "A value that the parent trace hands to this side trace.",
        "GCSTEP" => "Gives the garbage collector a turn if one is due.",
        "HIOP" => {
            "The second half of the instruction before it: a second result, or the high word."
        }
        "LOOP" => {
            "What is above runs once. What is below is the loop's body, less all that does not change."
        }
        "USE" => "Keeps a result alive that nothing else uses, for the sake of its guard.",
        "PHI" => {
            "A value carried round the loop: left in the first iteration, right in the later ones."
        }
        "RENAME" => "Notes that a value is in another register from the given snapshot on.",
        "PROF" => "Leaves the trace when LuaJIT's own profiler wants a sample.",
        "KPRI" => "The constant nil, false or true.",
        "KINT" => "A constant 32-bit integer.",
        "KGC" => "A constant object, such as a string, a table or a function.",
        "KPTR" => "A constant address, of memory that may change.",
        "KKPTR" => "A constant address, of memory that never changes.",
        "KNULL" => "A null pointer.",
        "KNUM" => "A constant floating-point number.",
        "KINT64" => "A constant 64-bit integer.",
        "KSLOT" => "A constant key, with the hash slot where it is expected.",
        "BNOT" => "Flips every bit.",
        "BSWAP" => "Reverses the order of an integer's bytes.",
        "BAND" => "Bitwise and.",
        "BOR" => "Bitwise or.",
        "BXOR" => "Bitwise exclusive or.",
        "BSHL" => "Shifts left.",
        "BSHR" => "Shifts right, filling with zeros.",
        "BSAR" => "Shifts right, keeping the sign.",
        "BROL" => "Rotates bits to the left.",
        "BROR" => "Rotates bits to the right.",
        "ADD" => "Adds numbers, integers, or an offset to an address.",
        "SUB" => "Subtracts right from left.",
        "MUL" => "Multiplies.",
        "DIV" => "Divides left by right.",
        "MOD" => "The remainder of an integer division. Calls a helper.",
        "POW" => "Raises left to the power of right. Calls a helper.",
        "NEG" => "Changes the sign.",
        "ABS" => "The absolute value.",
        "LDEXP" => "Multiplies left by two to the power of right.",
        "MIN" => "The smaller of two numbers.",
        "MAX" => "The larger of two numbers.",
        "FPMATH" => "A function of one number: floor, ceil, trunc, sqrt or a logarithm.",
        "ADDOV" => "Adds integers, and leaves the trace if that overflows.",
        "SUBOV" => "Subtracts integers, and leaves the trace if that overflows.",
        "MULOV" => "Multiplies integers, and leaves the trace if that overflows.",
        "AREF" => "The address of an item in a table's array part.",
        "HREFK" => {
            "The address of a constant key's value. Leaves the trace unless the key is in the expected hash slot."
        }
        "HREF" => "Looks a key up in a table's hash part.",
        "NEWREF" => "Adds a key to a table, which may have to grow and be rehashed.",
        "UREFO" => "The address of an upvalue that still lives on the Lua stack.",
        "UREFC" => "The address of an upvalue whose scope has ended.",
        "FREF" => "The address of a field in one of the VM's objects.",
        "TMPREF" => "The address of a scratch value, to pass to or from a helper.",
        "STRREF" => "The address of a byte in a string.",
        "LREF" => "The address of the running coroutine.",
        "ALOAD" => "Reads an array item. As a guard, leaves the trace unless it has this type.",
        "HLOAD" => {
            "Reads a value of a table's hash part. As a guard, leaves the trace unless it has this type."
        }
        "ULOAD" => "Reads an upvalue. As a guard, leaves the trace unless it has this type.",
        "FLOAD" => "Reads a field of one of the VM's objects, such as a table's size or metatable.",
        "XLOAD" => "Reads raw memory: FFI data, or a string's bytes.",
        "SLOAD" => {
            "Reads a slot of the Lua stack. T checks its type, P takes it from the parent trace, C converts it."
        }
        "VLOAD" => "Reads one of `...`, or a helper's result, and checks its type.",
        "ALEN" => "The length of a table: `#t`. Calls a helper.",
        "ASTORE" => "Writes an array item.",
        "HSTORE" => "Writes a value in a table's hash part.",
        "USTORE" => "Writes an upvalue.",
        "FSTORE" => "Writes a field of one of the VM's objects, such as a table's metatable.",
        "XSTORE" => "Writes raw memory: FFI data.",
        "SNEW" => {
            "Makes a string from bytes of another: hashes them, and allocates unless it exists already."
        }
        "XSNEW" => "Makes a string from raw memory, as ffi.string does.",
        "TNEW" => "Allocates a table, unless it is sunk.",
        "TDUP" => "Allocates a table as a copy of a template, unless it is sunk.",
        "CNEW" => "Allocates FFI data, unless it is sunk.",
        "CNEWI" => "Boxes a pointer or a 64-bit integer as FFI data, unless it is sunk.",
        "BUFHDR" => "Starts to write to a string buffer, or goes on with it.",
        "BUFPUT" => "Copies a string to the end of a buffer.",
        "BUFSTR" => "Makes a string of a buffer's contents, which copies them again.",
        "TBAR" => "Tells the garbage collector that a table was written to.",
        "OBAR" => "Tells the garbage collector that an upvalue was written to.",
        "XBAR" => "Keeps the optimiser from moving raw memory accesses past this point.",
        "CONV" => {
            "Converts between kinds of number, written to.from. With `check`, leaves the trace if that loses anything."
        }
        "TOBIT" => "Wraps a number to a 32-bit integer, as the bit library does.",
        "TOSTR" => "Turns a number or a character code into a string.",
        "STRTO" => "Parses a string as a number, and leaves the trace if it is none.",
        "CALLN" => "Calls a helper whose result depends only on its arguments.",
        "CALLA" => "Calls a helper that allocates.",
        "CALLL" => "Calls a helper that reads memory.",
        "CALLS" => "Calls a helper that changes memory.",
        "CALLXS" => "Calls a C function through the FFI.",
        "CARG" => "Chains the arguments of a call.",
        _ => return None,
    })
}
