%% @private What the command line asks of a VM, and the words for why it cannot have it.
-module(vmscope_request).

-export([parse/1, values/2, has/2, options/1, notes/1, explain/1]).

-export_type([request/0]).

-type request() :: [{Key :: binary(), Value :: binary()}].

%% @doc The text has one `key=value' to a line. A key may come more than once.
-spec parse(binary()) -> request().
parse(Text) ->
    Lines = binary:split(Text, <<"\n">>, [global]),
    [{Key, Value} || Line <- Lines, [Key, Value] <- [binary:split(Line, <<"=">>)]].

-spec values(atom(), request()) -> [binary()].
values(Key, Request) ->
    [Value || {Name, Value} <- Request, Name =:= atom_to_binary(Key)].

-spec has(atom(), request()) -> boolean().
has(Key, Request) -> values(Key, Request) =/= [].

-spec options(request()) -> vmscope_session:options().
options(Request) ->
    case values(mode, Request) of
        [<<"sample">>] ->
            Flags = [{Key, has(Key, Request)} || Key <- [native, wall, alloc, heap]],
            Tracer = [{allocation_tracer, vmscope_allocations:new_tracer()} || has(alloc, Request)],
            Rates = [{Key, integer(Key, Request)} || Key <- [rate, least_rate]],
            maps:from_list([{mode, sample} | Rates ++ Flags ++ Tracer]);
        [<<"exact">>] ->
            Globs = values(module, Request),
            Filter = [{modules, Globs} || Globs =/= []],
            Capture = [{capture, capture(M, Request)} || M <- values(capture_module, Request)],
            maps:merge(#{mode => exact}, maps:from_list(Filter ++ Capture))
    end.

capture(Module, Request) ->
    [Name] = values(capture_function, Request),
    #{
        function => {binary_to_atom(Module), binary_to_atom(Name), integer(capture_arity, Request)},
        calls => integer(calls, Request),
        slower_than_ns => integer(slower_than_ns, Request)
    }.

integer(Key, Request) ->
    [Text] = values(Key, Request),
    binary_to_integer(Text).

%% @doc The records that say how the request was understood.
-spec notes(request()) -> binary().
notes(Request) ->
    Globs = [string:replace(Glob, "Elixir.", "") || Glob <- values(module, Request)],
    iolist_to_binary([
        [vmscope_notes:warning("unsupported-option", Text) || Text <- values(warning, Request)],
        [vmscope_notes:setting("capture", Text) || Text <- values(capture, Request)],
        [vmscope_notes:setting("modules", lists:join(" ", Globs)) || Globs =/= []]
    ]).

%% @doc Why a session did not start: a warning's code, what is wrong, and what to do.
-spec explain(term()) -> {string(), unicode:chardata(), unicode:chardata()}.
explain({cannot_sample, Why}) ->
    {"cannot-sample", ["this VM cannot be sampled: ", Why],
        "use --mode exact, which works on any VM"};
explain({no_function, {Module, Name, Arity}}) ->
    Function =
        case atom_to_list(Module) of
            "Elixir." ++ Alias -> io_lib:format("~ts.~ts/~w", [Alias, Name, Arity]);
            _ -> io_lib:format("~tw:~tw/~w", [Module, Name, Arity])
        end,
    {"no-function", ["there is no function ", Function],
        "check the module, the name and the arity after --capture"};
explain({already_captured, _}) ->
    {"already-captured", "that function is being captured already",
        "wait for the other capture to end"};
explain(noconnection) ->
    {"node-lost", "the connection was lost", "check that it still runs"};
explain(Reason) ->
    {"cannot-start", io_lib:format("the profiler did not start: ~0tP", [Reason, 20]),
        "if another tracer or profiler is running, stop it and try again"}.
