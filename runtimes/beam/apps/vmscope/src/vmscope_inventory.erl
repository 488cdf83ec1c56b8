%% @private Who holds the node's memory. Processes of one kind and application are added up, but
%% for those that stand out, so the result does not grow with their number.
-module(vmscope_inventory).

-export([start/1, take/2]).
-export([run/2, ask/1]).

-define(FIRST_MS, 200).
-define(INTERVAL_MS, 1000).
%% In a recording it rests for at least this many times as long as it has worked.
-define(REST, 25).
%% A worker asks so many processes, and may take so long.
-define(BATCH, 200).
-define(PATIENCE_MS, 2000).
%% Of each kind, so many of the largest may get a row of their own.
-define(LARGEST, 8).
-define(LEAST_BYTES, 65536).
%% With more rows than this, a registered name no longer makes one.
-define(MOST_NAMED, 2000).
-define(MOST_PARTS, 128).
%% Tables are searched for binaries only if the node has so many bytes of those.
-define(MANY_BINARIES, 4000000).

-record(row, {
    bytes :: non_neg_integer(),
    count = 1 :: pos_integer(),
    number :: non_neg_integer(),
    identity :: [binary()],
    parts :: vmscope_holdings:parts()
}).

%% The largest, smallest first, and the sum of the others.
-type kind() :: {[#row{}], #row{} | none}.

%% @doc Starts a process that sends the caller an inventory now and then.
-spec start(vmscope_session:session()) -> pid().
start(Session) -> spawn(?MODULE, run, [self(), Session]).

-spec run(pid(), vmscope_session:session()) -> ok.
run(Owner, Session) ->
    _ = monitor(process, Owner),
    rest(Owner, Session, ?FIRST_MS).

rest(Owner, Session, Milliseconds) ->
    receive
        {'DOWN', _, process, Owner, _} -> ok
    after Milliseconds ->
        BeforeNs = vmscope_nif:now_ns(),
        _ = vmscope_nif:is_paused(Session) orelse (Owner ! {self(), take([Owner], true)}),
        true = erlang:garbage_collect(),
        rest(Owner, Session, max(?INTERVAL_MS, ?REST * (vmscope_nif:now_ns() - BeforeNs) div 1000000))
    end.

%% @doc The records of one inventory, without the caller and these processes.
-spec take([pid()], WithLabels :: boolean()) -> binary().
take(Except, WithLabels) ->
    try erlang:memory([total, processes, binary, ets, atom, code]) of
        Totals -> take(Totals, [self() | Except], WithLabels)
    catch
        error:notsup ->
            Text = "This VM does not count its memory, since some of its allocators are switched off.",
            vmscope_notes:warning("no-inventory", Text)
    end.

take([_, _, {binary, Binaries} | _] = Totals, Except, WithLabels) ->
    AtNs = vmscope_nif:now_ns(),
    #{memory := Persistent} = persistent_term:info(),
    Tables = tables(Binaries >= ?MANY_BINARIES),
    Add = fun({Pid, Row}, Kinds) -> add(with_tables(Row, maps:get(Pid, Tables, #{})), Kinds) end,
    {Kinds, Silent} = survey(processes() -- Except, Add, #{}, 0),
    iolist_to_binary([
        [records(Row, WithLabels) || Kind <- maps:values(Kinds), Row <- rows(Kind)],
        [vmscope_notes:warning("silent-processes", silence()) || Silent > 0],
        vmscope_notes:note(["inventory", AtNs] ++ [Bytes || {_, Bytes} <- Totals] ++ [Persistent])
    ]).

silence() ->
    "Some processes did not answer, as in a long NIF or collection. Their memory is in `other process memory`.".

tables(WithBinaries) ->
    Add = fun(Table, Owners) ->
        case vmscope_holdings:of_table(Table, WithBinaries) of
            {Owner, Parts} -> Owners#{Owner => sum(Parts, maps:get(Owner, Owners, #{}))};
            gone -> Owners
        end
    end,
    lists:foldl(Add, #{}, ets:all()).

%% The workers have a high priority, or each answer would queue behind the node's own work. This
%% process has not, so that work goes on between batches.
survey([], _Add, Kinds, Silent) ->
    {Kinds, Silent};
survey(Pids, Add, Kinds, Silent) ->
    {Batch, Rest} = split(?BATCH, Pids, []),
    {Rows, Unanswered} =
        case in_workers([Batch]) of
            {_, 1} -> in_workers([[Pid] || Pid <- Batch]);
            Answers -> Answers
        end,
    survey(Rest, Add, lists:foldl(Add, Kinds, Rows), Silent + Unanswered).

split(Count, [First | Rest], Taken) when Count > 0 -> split(Count - 1, Rest, [First | Taken]);
split(_Count, Rest, Taken) -> {Taken, Rest}.

in_workers(Batches) ->
    Workers = [spawn_opt(?MODULE, ask, [Batch], [monitor, {priority, high}]) || Batch <- Batches],
    DeadlineMs = erlang:monotonic_time(millisecond) + ?PATIENCE_MS,
    Answers = [answer(Worker, DeadlineMs) || Worker <- Workers],
    {lists:append([Rows || {rows, Rows} <- Answers]), length([none || none <- Answers])}.

answer({Worker, Monitor}, DeadlineMs) ->
    receive
        {'DOWN', Monitor, process, Worker, {rows, _} = Rows} -> Rows;
        {'DOWN', Monitor, process, Worker, _} -> none
    after max(0, DeadlineMs - erlang:monotonic_time(millisecond)) ->
        true = exit(Worker, kill),
        true = demonitor(Monitor, [flush]),
        none
    end.

-spec ask([pid()]) -> no_return().
ask(Pids) ->
    exit({rows, [
        {Pid, #row{bytes = lists:sum(maps:values(Parts)), number = Number, identity = Identity, parts = Parts}}
     || Pid <- Pids,
        {Number, [_, _, _, Module | _] = Identity} <- [vmscope_holdings:identity(Pid)],
        Module =/= <<"vmscope_gauges">>,
        #{} = Parts <- [vmscope_holdings:of_process(Pid)]
    ]}).

with_tables(Row, Tables) when map_size(Tables) =:= 0 ->
    Row;
with_tables(#row{bytes = Bytes, parts = Parts} = Row, Tables) ->
    Row#row{bytes = Bytes + lists:sum(maps:values(Tables)), parts = maps:merge(Parts, Tables)}.

-spec add(#row{}, #{[binary()] => kind()}) -> #{[binary()] => kind()}.
add(#row{identity = [_Pid, Leader, Name, Module, Function, Arity, _Label]} = Row, Kinds) ->
    Key = [Leader, Module, Function, Arity | [Name || Name =/= <<>>, map_size(Kinds) < ?MOST_NAMED]],
    {Largest, Others} = maps:get(Key, Kinds, {[], none}),
    case lists:keymerge(#row.bytes, [Row], Largest) of
        [Smallest | Larger] when length(Larger) =:= ?LARGEST -> Kinds#{Key => {Larger, fold(Smallest, Others)}};
        All -> Kinds#{Key => {All, Others}}
    end.

fold(Row, none) ->
    Row;
fold(#row{bytes = Bytes, count = Count, parts = Parts}, #row{} = Sum) ->
    Sum#row{bytes = Sum#row.bytes + Bytes, count = Sum#row.count + Count, parts = sum(Parts, Sum#row.parts)}.

sum(Parts, More) -> maps:merge_with(fun(_, Some, Other) -> Some + Other end, Parts, More).

%% Each row with whether it is one process's own.
rows({Largest, Others}) ->
    Usual = case Others of none -> 0; #row{bytes = Bytes, count = Count} -> Bytes div Count end,
    StandsOut = fun(#row{bytes = Own, identity = [_, _, Name | _]}) ->
        Own >= max(?LEAST_BYTES, 2 * Usual) orelse (Name =/= <<>> andalso Others =:= none)
    end,
    {Apart, Alike} = lists:partition(StandsOut, Largest),
    [{true, Row} || Row <- Apart] ++ [{false, Sum} || #row{} = Sum <- [lists:foldl(fun fold/2, Others, Alike)]].

records({IsOwn, #row{count = Count, number = Number, identity = Identity, parts = Parts}}, WithLabels) ->
    Texts = lists:droplast(Identity) ++ [[lists:last(Identity) || WithLabels]],
    Held = [{Bytes, Part} || {Part, Bytes} <- maps:to_list(Parts), Bytes > 0],
    {Shown, Rest} = split(?MOST_PARTS, lists:reverse(lists:sort(Held)), []),
    Unnamed = fun({Bytes, Part}, Sums) ->
        sum(#{case Part of {Kind, _} -> {Kind, ''}; Kind -> Kind end => Bytes}, Sums)
    end,
    [
        vmscope_notes:note(["holder", Count, if IsOwn -> Number; true -> 0 end, {bytes, [[Text, 0] || Text <- Texts]}]),
        [part(Part, Bytes) || {Bytes, Part} <- Shown],
        [part(Part, Bytes) || {Part, Bytes} <- maps:to_list(lists:foldl(Unnamed, #{}, Rest))]
    ].

part({Kind, Name}, Bytes) -> vmscope_notes:note(["part", atom_to_binary(Kind), atom_to_binary(Name), Bytes]);
part(Kind, Bytes) -> part({Kind, ''}, Bytes).
