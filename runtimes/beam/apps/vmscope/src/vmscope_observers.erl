%% @private What goes on beside a session, if the request asks for it: a census for `top', gauges,
%% inventories and the tracing of allocations. Each process sends its records to the caller, and ends with it.
-module(vmscope_observers).

-export([modules/1, start/3, take/1, stop/1]).

-export_type([observers/0]).

-record(observers, {pids :: [pid()], tracing :: [vmscope_allocations:tracing()]}).

-opaque observers() :: #observers{}.

%% @doc Those that the request needs, beside what every sampler does.
-spec modules(vmscope_request:request()) -> [module()].
modules(Request) ->
    Needs = [
        {vmscope_census, [census]},
        {vmscope_gauges, [wall, alloc, heap]},
        {vmscope_allocations, [alloc]},
        {vmscope_holdings, [heap]},
        {vmscope_inventory, [heap]}
    ],
    [Module || {Module, Keys} <- Needs, lists:any(fun(Key) -> vmscope_request:has(Key, Request) end, Keys)].

%% @doc With the records of its warnings.
-spec start(vmscope_request:request(), vmscope_session:options(), vmscope_session:session()) ->
    {observers(), iodata()}.
start(Request, Options, Session) ->
    Has = fun(Key) -> vmscope_request:has(Key, Request) end,
    Gauges = [mailbox || Has(wall)] ++ [heap || Has(alloc) orelse Has(heap)],
    Pids =
        [vmscope_census:start() || Has(census)] ++
            [vmscope_gauges:start(Session, Gauges) || Gauges =/= []] ++
            [vmscope_inventory:start(Session) || Has(heap)],
    {Tracing, Warnings} = lists:unzip([
        vmscope_allocations:start(State)
     || #{allocation_tracer := State} <- [Options], vmscope_nif:knows_heaps()
    ]),
    Lacks =
        [{"--wall", "processes"} || Has(wall), not vmscope_nif:knows_processes()] ++
            [{"--alloc", "heaps"} || Has(alloc), not vmscope_nif:knows_heaps()],
    {#observers{pids = Pids, tracing = Tracing}, [Warnings | lists:map(fun lack/1, Lacks)]}.

lack({Option, What}) ->
    vmscope_notes:warning("unsupported-option", [
        ["The check of how this VM keeps its ", What, " failed, so ", Option, " has no effect."]
    ]).

%% @doc The records that have come since the last call.
-spec take(observers()) -> iodata().
take(#observers{pids = Pids}) -> lists:map(fun sent_by/1, Pids).

sent_by(Pid) ->
    receive
        {Pid, Records} when is_binary(Records) -> [Records | sent_by(Pid)]
    after 0 -> []
    end.

%% @doc It may be called again.
-spec stop(observers()) -> ok.
stop(#observers{pids = Pids, tracing = Tracing}) ->
    lists:foreach(fun(Pid) -> exit(Pid, kill) end, Pids),
    lists:foreach(fun(Traced) -> vmscope_allocations:stop(Traced) end, Tracing).
