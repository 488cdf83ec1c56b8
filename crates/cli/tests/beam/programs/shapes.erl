%% A second shape for each rule. `slow' has the cause, on the line that is marked with the shape's
%% name, and `fixed' does the same work without it. `healthy' looks alike and has nothing to change.
-module(shapes).
-export([main/1, init/1, handle_call/3, handle_cast/2]).
-export([backlog/1, prices/1, sessions/1, totals/1, filters/1, janitor/1, journal/1, urgent/1]).
-export([settings/1, renderer/1, sweeps/1, flooded/1, plugins/1, fields/1, flagged/1, workers/1]).

main([Shape, Variant]) -> ?MODULE:(list_to_atom(Shape))(list_to_atom(Variant)).

backlog(slow) ->
    Step = fun(N, [_ | Jobs]) ->
        Jobs ++ [work(N, 300)] % << backlog
    end,
    fold(15000, Step, lists:seq(1, 3000));
backlog(fixed) ->
    fold(15000, fun(N, Jobs) -> queue:in(work(N, 300), queue:drop(Jobs)) end, queue:from_list(lists:seq(1, 3000)));
backlog(healthy) ->
    times(40, fun(Round) -> quicksort([erlang:phash2({Round, N}) || N <- lists:seq(1, 10000)]) end).

quicksort([]) -> [];
quicksort([Pivot | Rest]) ->
    quicksort([It || It <- Rest, It < Pivot]) ++ [Pivot | quicksort([It || It <- Rest, It >= Pivot])].

prices(slow) ->
    Prices = pairs(4000),
    times(40000, fun(N) -> work(price(N rem 4000 + 1, Prices), 200) end);
prices(fixed) ->
    Prices = maps:from_list(pairs(4000)),
    times(40000, fun(N) -> work(map_get(N rem 4000 + 1, Prices), 200) end);
prices(healthy) ->
    Prices = pairs(12),
    times(6000000, fun(N) -> price(N rem 12 + 1, Prices) + length(Prices) end).

%% The tail call leaves no frame.
price(Item, Prices) ->
    proplists:get_value(Item, Prices). % << prices

sessions(slow) ->
    Table = table(ordered_set, [{{N, N rem 1000}, N} || N <- lists:seq(1, 4000)]),
    times(800, fun(N) ->
        work(length(ets:match_object(Table, {{'_', N}, '_'})), 5000) % << sessions
    end);
sessions(fixed) -> by_user(800, 5000);
sessions(healthy) -> by_user(150000, 0).

by_user(Times, Work) ->
    Table = table(ordered_set, [{{N rem 1000, N}, N} || N <- lists:seq(1, 4000)]),
    times(Times, fun(N) -> work(length(ets:match_object(Table, {{N rem 1000, '_'}, '_'})), Work) end).

totals(slow) ->
    Table = table(set, pairs(2000)),
    times(600, fun(N) ->
        1 = ets:foldl(fun({_, Value}, Sum) when Value =:= N -> Sum + 1; (_, Sum) -> Sum end, 0, Table) % << totals
    end);
totals(fixed) ->
    Table = table(bag, pairs(2000)),
    times(600, fun(N) -> [_] = ets:lookup(Table, N) end);
totals(healthy) ->
    Table = table(set, [{N, N, <<"name">>, [a, b]} || N <- lists:seq(1, 50000)]),
    times(1500000, fun(N) -> [_] = ets:lookup(Table, N rem 50000 + 1) end).

-define(SECRET, <<"(?:password|secret|token|api[_-]key|authorization)\\s*[=:]\\s*\\S+">>).

filters(slow) ->
    times(40000, fun(_) ->
        <<_/binary>> = re:replace(<<"id=7 token=abc">>, ?SECRET, <<"-">>, [caseless, {return, binary}]) % << filters
    end);
filters(fixed) ->
    {ok, Secret} = re:compile(?SECRET, [caseless]),
    times(40000, fun(_) -> re:replace(<<"id=7 token=abc">>, Secret, <<"-">>, [{return, binary}]) end);
filters(healthy) ->
    Page = binary:copy(<<"a page that has nothing to hide ">>, 1000),
    times(300, fun(_) -> nomatch = re:run(Page, ?SECRET, [caseless]) end).

-define(SEPARATORS, [<<", ">>, <<"; ">>, <<" | ">>]).

fields(slow) ->
    times(100000, fun(_) -> [_ | _] = binary:split(<<"a, b; c">>, ?SEPARATORS, [global]) end); % << fields
fields(fixed) ->
    Separators = binary:compile_pattern(?SEPARATORS),
    times(100000, fun(_) -> [_ | _] = binary:split(<<"a, b; c">>, Separators, [global]) end);
fields(healthy) ->
    Page = binary:copy(<<"one-long-field">>, 1000),
    times(3000, fun(_) -> nomatch = binary:match(Page, ?SEPARATORS) end).

flagged(Variant) ->
    Words = [<<"spam">>, <<"scam">>, <<"lottery">>, <<"winner">>],
    Filter = case Variant of slow -> Words; _ -> binary:compile_pattern(Words) end,
    Rounds = case Variant of healthy -> 2000000; _ -> 100000 end,
    times(Rounds, fun(_) -> false = is_flagged(<<"minutes of the meeting">>, Filter) end).

is_flagged(Subject, Filter) ->
    binary:match(Subject, Filter) =/= nomatch. % << flagged

workers(Variant) ->
    Job = {20000, pairs(case Variant of healthy -> 3; _ -> 20000 end)},
    times(1000, fun(_) -> await(start_worker(Variant, Job)) end).

%% Neither call leaves a frame, and only the samples of the funs tell which one ran.
start_worker(fixed, {Rounds, _}) ->
    spawn_monitor(fun() -> true = work(1, Rounds) >= 0 end);
start_worker(_, Job) ->
    spawn_monitor(fun() -> true = work(1, element(1, Job)) >= 0 end). % << workers

janitor(healthy) ->
    Numbers = [erlang:phash2(N) || N <- lists:seq(1, 100000)],
    true = erlang:garbage_collect(),
    times(10, fun(_) -> lists:sort(Numbers) end);
janitor(Variant) ->
    Holder = spawn_link(fun() -> hold(pairs(20000)) end),
    times(600, fun(N) ->
        Variant =:= slow andalso erlang:garbage_collect(Holder), % << janitor
        work(N, 10000)
    end).

hold(Data) -> receive stop -> Data end.

journal(healthy) ->
    Entry = binary:copy(<<"entry">>, 400),
    times(300, fun(_) -> fold(2000, fun(_, Log) -> <<Log/binary, Entry/binary>> end, <<>>) end);
journal(slow) ->
    Table = table(set, [{log, <<>>}]),
    times(2000, fun(N) ->
        Log = ets:lookup_element(Table, log, 2),
        ets:insert(Table, {log, <<Log/binary, (work(N, 2000)):4000>>}) % << journal
    end);
journal(fixed) ->
    Table = table(ordered_set, []),
    times(2000, fun(N) -> ets:insert(Table, {N, <<(work(N, 2000)):4000>>}) end),
    iolist_to_binary([Entry || {_, Entry} <- ets:tab2list(Table)]).

urgent(healthy) ->
    {ok, Server} = gen_server:start_link(?MODULE, [], []),
    times(10000, fun(N) -> self() ! {job, N} end),
    times(10000, fun(_) -> receive {job, N} -> gen_server:call(Server, {render, N, 0}), work(N, 6000) end end);
urgent(Variant) ->
    times(10000, fun(N) -> self() ! {job, N} end),
    Next = case Variant of slow -> fun urgent_first/0; fixed -> fun() -> receive {_, N} -> N end end end,
    times(10000, fun(_) -> work(Next(), 500) end).

urgent_first() ->
    receive % << urgent
        {urgent, N} -> N
    after 0 -> element(2, next_message())
    end.

next_message() -> receive Message -> Message end.

settings(slow) ->
    Table = table(set, [{settings, maps:from_list([{N, {N, [N]}} || N <- lists:seq(1, 2000)])}]),
    times(10000, fun(N) ->
        [{_, Settings}] = ets:lookup(Table, settings), % << settings
        work(element(1, map_get(N rem 2000 + 1, Settings)), 500)
    end);
settings(fixed) ->
    Table = table(set, [{N, {N, [N]}} || N <- lists:seq(1, 2000)]),
    times(10000, fun(N) -> work(element(1, ets:lookup_element(Table, N rem 2000 + 1, 2)), 500) end);
settings(healthy) ->
    times(2000000, fun(N) -> self() ! {event, N, [{user, N}, {path, [N, N]}]}, next_message() end).

renderer(slow) ->
    {ok, Server} = gen_server:start_link(?MODULE, [], []),
    clients(fun() -> times(1500, fun(N) -> work(render(Server, N), 500) end) end);
renderer(fixed) ->
    clients(fun() -> times(1500, fun(N) -> work(work(N, 15000), 500) end) end);
renderer(healthy) ->
    clients(fun() ->
        {ok, Server} = gen_server:start_link(?MODULE, [], []),
        times(1500, fun(N) -> work(render(Server, N), 500) end)
    end).

render(Server, N) ->
    gen_server:call(Server, {render, N, 15000}, infinity). % << renderer

init([]) -> {ok, []}.
handle_call({render, N, Work}, _, State) -> {reply, work(N, Work), State}.
handle_cast(_, State) -> {noreply, State}.

clients(Client) ->
    [await(It) || It <- [spawn_monitor(Client) || _ <- lists:seq(1, 8)]].

sweeps(healthy) ->
    Block = binary:copy(<<"block">>, 20000),
    times(1500, fun(_) -> erlang:md5(Block) end);
sweeps(Variant) ->
    Options = case Variant of slow -> [{fullsweep_after, 0}]; fixed -> [] end, % << sweeps
    Store = fun() ->
        {Index, Block} = {pairs(100000), <<0:800000>>},
        times(600, fun(_) -> work(byte_size(binary:copy(Block)) + element(1, hd(Index)), 20000) end)
    end,
    await(spawn_opt(Store, [monitor | Options])).

flooded(healthy) ->
    times(30000, fun(N) -> lists:sum(lists:seq(N, N + 1000)) end);
flooded(Variant) ->
    _ = process_flag(message_queue_data, case Variant of slow -> on_heap; fixed -> off_heap end),
    times(100000, fun(N) -> self() ! {job, N, [N]} end),
    times(2000, fun(_) -> {binary:copy(<<(element(2, next_message())):8000>>, 50)} end). % << flooded

plugins(slow) ->
    times(searches(), fun(N) ->
        work(N, try shapes_plugin:weight() catch error:undef -> 1000 end) % << plugins
    end);
plugins(fixed) ->
    Weight = try shapes_plugin:weight() catch error:undef -> 1000 end,
    times(searches(), fun(N) -> work(N, Weight) end);
plugins(healthy) ->
    ok = application:load(compiler),
    {ok, Modules} = application:get_key(compiler, modules),
    [{module, _} = code:ensure_loaded(Module) || Module <- lists:sublist(Modules, 20)],
    work(1, 80000000).

%% From OTP 26 on the code server remembers most folders, and a search is much quicker.
searches() -> case erlang:system_info(otp_release) of "25" -> 1000; _ -> 10000 end.

await({_, Monitor}) -> receive {'DOWN', Monitor, process, _, normal} -> ok end.

pairs(Count) -> [{N, N} || N <- lists:seq(1, Count)].

table(Type, Objects) ->
    Table = ets:new(?MODULE, [Type]),
    true = ets:insert(Table, Objects),
    Table.

times(0, _) -> ok;
times(N, Fun) -> Fun(N), times(N - 1, Fun).

fold(0, _, State) -> State;
fold(N, Fun, State) -> fold(N - 1, Fun, Fun(N, State)).

work(H, 0) -> H;
work(H, I) -> work((H * 31 + I) rem 65521, I - 1).
