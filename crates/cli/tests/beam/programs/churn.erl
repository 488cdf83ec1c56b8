%% Everything that moves the ground under a sampler, for as many milliseconds of CPU time as asked.
-module(churn).
-export([main/1]).

main([Milliseconds]) ->
    Jobs = [fun compile/0, fun reload/0, fun reload_nif/0, fun collect/0, fun spawn_and_kill/0, fun dirty/0],
    %% Loading their modules would take long among the other jobs.
    [Job() || Job <- Jobs],
    Done = counters:new(length(Jobs), []),
    [spawn_link(fun() -> repeat(Job, Done, N) end) || {N, Job} <- lists:enumerate(Jobs)],
    wait(element(1, statistics(runtime)) + list_to_integer(Milliseconds), Done, length(Jobs)),
    io:format("survived~n"),
    halt().

repeat(Job, Done, N) ->
    Job(),
    counters:add(Done, N, 1),
    %% A purge waits for every process, so those that never rest would make purges rare.
    timer:sleep(1),
    repeat(Job, Done, N).

wait(End, Done, Jobs) ->
    timer:sleep(50),
    Fewest = lists:min([counters:get(Done, N) || N <- lists:seq(1, Jobs)]),
    case statistics(runtime) of
        {Now, _} when Now >= End, Fewest >= 2 -> ok;
        _ -> wait(End, Done, Jobs)
    end.

%% A new size each time, so that the addresses of one version mean something else in the next.
victim() ->
    Padding = [io_lib:format("f~w(X) -> {X, ~w}.", [N, N]) || N <- lists:seq(1, rand:uniform(20))],
    Texts = ["-module(victim)." | Padding] ++ ["run(F) -> {down(500, F)}.", "down(0, F) -> {F()}; down(N, F) -> [down(N - 1, F)]."],
    {ok, victim, Code} = compile:forms([form(Text) || Text <- Texts], [export_all]),
    Code.

form(Text) ->
    {ok, Tokens, _} = erl_scan:string(lists:flatten(Text)),
    {ok, Form} = erl_parse:parse_form(Tokens),
    Form.

compile() -> victim().

%% The purge kills the processes that are in the module, some of them on a dirty scheduler.
reload() ->
    {module, victim} = code:load_binary(victim, "victim", victim()),
    Work = [fun() -> lists:seq(1, 2000) end, fun dirty/0],
    Run = fun victim:run/1,
    Pids = [spawn(fun() -> catch Run(fun Again() -> F(), Again() end) end) || F <- Work],
    timer:sleep(2),
    code:delete(victim),
    code:purge(victim),
    [exit(Pid, kill) || Pid <- Pids].

reload_nif() ->
    _ = asn1rt_nif:decode_ber_tlv(<<48, 130, 3000:16, (binary:copy(<<2, 1, 7>>, 1000))/binary>>),
    true = code:delete(asn1rt_nif),
    code:purge(asn1rt_nif).

collect() ->
    Live = [{N, integer_to_binary(N)} || N <- lists:seq(1, 10000)],
    erlang:garbage_collect(),
    maps:size(maps:from_list(Live)).

spawn_and_kill() ->
    Children = [
        spawn_monitor(fun() -> erlang:hibernate(lists, seq, [1, 1000]) end) || _ <- lists:seq(1, 100)
    ],
    [Pid ! wake || {Pid, _} <- Children],
    [exit(Pid, kill) || {Pid, _} <- lists:sublist(Children, 50)],
    [receive {'DOWN', Monitor, _, _, _} -> ok end || {_, Monitor} <- Children].

dirty() ->
    {ok, _} = prim_file:read_file("/proc/self/stat"),
    crypto:pbkdf2_hmac(sha256, <<"word">>, <<"salt">>, 200, 32).
