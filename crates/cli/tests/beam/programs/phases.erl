%% Does one kind of work after another, and prints the CPU time of each as the kernel counts it.
-module(phases).
-export([main/0]).

main() ->
    Text = binary:copy(<<"the quick brown fox ">>, 10000),
    Table = ets:new(table, []),
    ets:insert(Table, {key, lists:seq(1, 5000)}),
    Phases = [
        {compiled, 400, fun() -> {compiled()} end},
        {in_bif, 200, fun() -> {in_bif(Table)} end},
        {in_yielding_bif, 200, fun() -> {in_yielding_bif(Text)} end},
        {in_nif, 200, fun() -> {in_nif(Text)} end},
        {in_dirty_nif, 200, fun() -> {in_dirty_nif(Text)} end},
        {in_bignum, 150, fun() -> {in_bignum(binary:part(Text, 0, 20000))} end},
        {collecting, 250, fun() -> {collecting()} end},
        {deep, 150, fun() -> {deep(200000)} end}
    ],
    _ = crypto:hash(sha256, <<>>),
    [io:format("~w ~w~n", [Name, run(Work, cpu_ms(), Ms)]) || {Name, Ms, Work} <- Phases],
    halt().

run(Work, Start, Ms) ->
    Work(),
    case cpu_ms() - Start of
        Spent when Spent >= Ms -> Spent;
        _ -> run(Work, Start, Ms)
    end.

cpu_ms() ->
    {ok, Stat} = prim_file:read_file("/proc/self/stat"),
    [User, System] = lists:sublist(binary:split(Stat, <<" ">>, [global]), 14, 2),
    10 * (binary_to_integer(User) + binary_to_integer(System)).

compiled() -> {spin(10000000)}.
spin(0) -> ok;
spin(N) -> spin(N - 1).

in_bif(Table) -> {look_up(Table, 500)}.
look_up(_, 0) -> ok;
look_up(Table, N) ->
    true = ets:insert(Table, hd(ets:lookup(Table, key))),
    look_up(Table, N - 1).

in_yielding_bif(Text) -> {[binary:matches(Text, <<"o">>) || _ <- lists:seq(1, 20)]}.

in_nif(Text) -> {[zlib:compress(Text) || _ <- lists:seq(1, 20)]}.

in_dirty_nif(Text) -> {crypto:pbkdf2_hmac(sha256, Text, <<"salt">>, 40000, 32)}.

in_bignum(Text) ->
    Big = binary:decode_unsigned(Text),
    {[Big * (Big + N) band 1 || N <- lists:seq(1, 5)]}.

collecting() ->
    Live = lists:seq(1, 200000),
    _ = [erlang:garbage_collect() || _ <- lists:seq(1, 20)],
    length(Live).

deep(0) -> spin(10000000), 0;
deep(N) -> deep(N - 1) + 1.
