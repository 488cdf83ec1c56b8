%% Real work for the benchmarks of the BEAM's profilers.
-module(workloads).
-export([main/1, prepare/1]).

%% Prints the seconds that the work takes, done this many times after one round to load its code.
-spec main([string()]) -> no_return().
main([Name, Times]) ->
    Work = prepare(list_to_atom(Name)),
    Work(),
    Rounds = lists:seq(1, list_to_integer(Times)),
    {Microseconds, ok} = timer:tc(fun() -> lists:foreach(fun(_) -> Work() end, Rounds) end),
    io:format("~f~n", [Microseconds / 1.0e6]),
    halt().

%% The compiler's input is found from the root of the repository.
-spec prepare(compiler | xmerl | bignums | elixir) -> fun(() -> term()).
prepare(compiler) ->
    File = "runtimes/beam/apps/vmscope/src/vmscope_relay.erl",
    fun() -> {ok, _, _} = compile:file(File, [binary]) end;
prepare(xmerl) ->
    Item = "<item id=\"~w\" kind=\"book\"><title>Volume ~w &amp; more</title><price>~w</price></item>",
    Items = [io_lib:format(Item, [N, N, N * 7]) || N <- lists:seq(1, 1000)],
    Text = lists:flatten(["<items>", Items, "</items>"]),
    fun() -> {_, []} = xmerl_scan:string(Text) end;
prepare(bignums) ->
    fun() -> integer_to_binary(lists:foldl(fun erlang:'*'/2, 1, lists:seq(1, 5000))) end;
prepare(elixir) ->
    Lines = 'Elixir.Pipeline':input(),
    fun() -> 'Elixir.Pipeline':run(Lines) end.
