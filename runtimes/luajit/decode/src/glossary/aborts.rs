//! Why the JIT gave up on a trace.

pub fn explain(code: &str) -> Option<&'static str> {
    Some(match code {
        "RECERR" => "An error was raised, or a debug hook ran, while the trace was being recorded.",
        "TRACEUV" => {
            "The trace would end in a stitch after too little work to pay for it (minstitch)."
        }
        "TRACEOV" => {
            "The path has more IR instructions (maxrecord) or constants (maxirconst) than a trace may hold."
        }
        "STACKOV" => "The inlined calls need more than the 250 stack slots that a trace can track.",
        "SNAPOV" => "The path has more branches and checks than a trace may have exits (maxsnap).",
        "BLACKL" => "The path runs into a loop or function that the JIT has given up on.",
        "RETRY" => "The JIT has learned something about a table and will record again. Harmless.",
        "NYIBC" => "The JIT cannot compile this bytecode instruction, or not in this use.",
        "LLEAVE" => "The loop ended while it was being recorded. Harmless unless it always does.",
        "LINNER" => {
            "The path runs into an inner loop, which must be compiled first. Usually harmless."
        }
        "LUNROLL" => {
            "The path goes round a short inner loop, or through tail calls, too often to unroll (loopunroll)."
        }
        "BADTYPE" => {
            "A built-in got an argument of a type that it rejects, or that the JIT does not handle."
        }
        "CJITOFF" => "The path calls a function for which jit.off was called.",
        "CUNROLL" => "A function calls itself more deeply than the JIT will inline (callunroll).",
        "DOWNREC" => {
            "The path returns through a recursion, so the JIT starts again there. Harmless."
        }
        "NYIFFU" => "The built-in is compiled in general, but not with these arguments.",
        "NYIRETL" => {
            "The path returns from the frame where it began, to a caller that the JIT cannot follow."
        }
        "STORENN" => "The code stores under a nil or NaN key, which raises an error.",
        "NOMM" => "The operation needs a metamethod that the value lacks, which raises an error.",
        "IDXLOOP" => "A chain of __index or __newindex tables is too long, or circular.",
        "NYITMIX" => {
            "A number key is looked up in a table that keeps numbers in both its array and its hash part."
        }
        "NOCACHE" => {
            "A symbol of a C library is used for the first time. Harmless: the next attempt finds it."
        }
        "NYICONV" => {
            "The JIT cannot compile this FFI conversion or initialiser, such as a struct made from a table."
        }
        "NYICALL" => {
            "The JIT cannot compile this FFI call: it passes a struct by value, or calls back into Lua."
        }
        "GFAIL" => "The optimiser proved that a check on the recorded path would fail every time.",
        "PHIOV" => "More than 64 values change from one iteration of the loop to the next.",
        "TYPEINS" => {
            "A variable has another type in each iteration, so the loop cannot be closed (instunroll)."
        }
        "MCODEAL" => "There was no room for more machine code, so every trace is flushed.",
        "MCODEOV" => "The trace's machine code is larger than one area (sizemcode).",
        "MCODELM" => {
            "The current area for machine code is full, so the JIT goes on in a new one. Harmless."
        }
        "SPILLOV" => "The trace keeps more values alive at once than its stack frame can hold.",
        "BADRA" => "The register allocator contradicted itself: a fault in LuaJIT.",
        "NYIIR" => "The back end cannot generate machine code for this IR instruction.",
        "NYIPHI" => {
            "The values carried round the loop swap registers in a way that the back end cannot arrange."
        }
        "NYICOAL" => {
            "The side trace takes over its parent's values in a way that the back end cannot arrange."
        }
        "UNKNOWN" => {
            "This build of LuaJIT numbers its reasons in a way that vmscope does not know."
        }
        _ => return None,
    })
}
