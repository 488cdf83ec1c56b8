%% Does one kind of work after another, and prints the CPU seconds of each as the kernel counts them.
-module(stages).
-export([main/0, serve/0]).

main() ->
    Text = binary:copy(<<"the quick brown fox ">>, 10000),
    Stages = [
        {compiled, fun() -> {compiled()} end},
        {in_libc, fun() -> {in_libc(Text)} end},
        {in_nif, fun() -> {in_nif(Text)} end},
        {collecting, fun() -> {collecting()} end}
    ],
    [io:format("stages:~w/ ~w~n", [Name, run(Work, cpu_ms()) / 1000]) || {Name, Work} <- Stages],
    halt().

serve() ->
    register(sleeper, spawn(fun() -> [timer:sleep(50) || _ <- lists:seq(1, 10000)] end)),
    ok = file:write_file("ready", ""),
    forever().

forever() ->
    _ = {compiled(), collecting()},
    forever().

run(Work, Start) ->
    Work(),
    case cpu_ms() - Start of
        Spent when Spent >= 800 -> Spent;
        _ -> run(Work, Start)
    end.

cpu_ms() ->
    {ok, Stat} = prim_file:read_file("/proc/self/stat"),
    [User, System] = lists:sublist(binary:split(Stat, <<" ">>, [global]), 14, 2),
    10 * (binary_to_integer(User) + binary_to_integer(System)).

compiled() -> {spin(10000000)}.
spin(0) -> ok;
spin(N) -> spin(N - 1).

in_libc(Text) -> {[byte_size(binary:copy(Text)) || _ <- lists:seq(1, 500)]}.

in_nif(Text) -> {[zlib:compress(Text) || _ <- lists:seq(1, 20)]}.

collecting() ->
    Live = lists:seq(1, 200000),
    _ = [erlang:garbage_collect() || _ <- lists:seq(1, 20)],
    length(Live).
