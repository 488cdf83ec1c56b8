%% @private Records of what only Erlang code can find out: the VM, where its modules came from,
%% and its applications. They go after the records of a drain.
-module(vmscope_notes).

-export([opening/1, inventory_opening/0, take/2, own/0, setting/2, warning/2, note/1]).

-export_type([notes/0]).

%% What has been described.
-opaque notes() :: #{module() | {loaded, atom()} | {leader, atom(), pid()} => []}.

-define(KIND, 10).

%% @doc The first records, for which the caller's own work is left out of the samples. Call it
%% before the session starts, since it gives work to the VM's servers too.
-spec opening(vmscope_session:options()) -> {binary(), notes()}.
opening(Options) ->
    {Rest, Notes} =
        case Options of
            #{mode := sample} -> take(none, #{});
            #{mode := exact} -> {[], #{}}
        end,
    {iolist_to_binary([vm(), own(), application(erts, erlang:pre_loaded()), Rest]), Notes}.

%% @doc The first records of a census, which names no code.
-spec inventory_opening() -> binary().
inventory_opening() ->
    Leaders = [describe(Leader) || {leader, _, _} = Leader <- applications()],
    Count = setting("processes", integer_to_list(erlang:system_info(process_count))),
    iolist_to_binary([version(), Count, Leaders]).

%% @doc What is new since the last call.
-spec take(vmscope_session:session() | none, notes()) -> {binary(), notes()}.
take(Session, Known) ->
    Modules = maps:from_keys([M || M <- erlang:loaded(), not is_map_key(M, Known)], []),
    Applications = [Fact || Fact <- applications(), not is_map_key(Fact, Known)],
    Records = [modules(Session, Modules), lists:map(fun describe/1, Applications), note(["up-to-date"])],
    {iolist_to_binary(Records), maps:merge(Known, maps:merge(Modules, maps:from_keys(Applications, [])))}.

%% @doc Says that the calling process is vmscope's.
-spec own() -> binary().
own() -> note(["own", pid_to_list(self())]).

-spec setting(string(), unicode:chardata()) -> binary().
setting(Key, Value) -> note(["setting", Key, Value]).

-spec warning(string(), unicode:chardata()) -> binary().
warning(Code, Message) -> note(["warning", Code, Message]).

version() ->
    Version = ["OTP ", erlang:system_info(otp_release), " (ERTS ", erlang:system_info(version), ")"],
    note(["vm", Version, folder(), code:lib_dir()]).

vm() ->
    [
        version(),
        [note(["code-path", Folder]) || Folder <- code:get_path()],
        setting("architecture", lists:takewhile(fun(C) -> C =/= $- end, erlang:system_info(system_architecture))),
        setting("flavor", atom_to_list(erlang:system_info(emu_flavor))),
        setting("schedulers", integer_to_list(erlang:system_info(schedulers_online))),
        [setting("busy wait", Length) || Length <- busy_wait(erlang:system_info(emu_args))],
        [setting("node", atom_to_list(node())) || is_alive()]
    ].

%% The last `+sbwt' counts.
busy_wait(["-sbwt", Length | Rest]) -> lists:sublist(busy_wait(Rest) ++ [Length], 1);
busy_wait([_ | Rest]) -> busy_wait(Rest);
busy_wait([]) -> [].

folder() ->
    case file:get_cwd() of
        {ok, Folder} -> Folder;
        {error, _} -> ""
    end.

%% Asking the application controller would wait for it, and show in the profile.
applications() ->
    Loaded = {{{loaded, '$1'}, '_'}, [], [{{loaded, '$1'}}]},
    Leaders = {{{application_master, '$1'}, '$2'}, [{is_pid, '$2'}], [{{leader, '$1', '$2'}}]},
    try
        ets:select(ac_tab, [Loaded, Leaders])
    catch
        error:badarg -> []
    end.

describe({loaded, Name}) ->
    [application(Name, Modules) || {ok, Modules} <- [application:get_key(Name, modules)]];
describe({leader, Name, Pid}) ->
    note(["leader", pid_to_list(Pid), atom_to_list(Name)]).

%% A record must fit into any journal.
application(Name, Modules) when length(Modules) > 200 ->
    {First, Rest} = lists:split(200, Modules),
    [application(Name, First), application(Name, Rest)];
application(Name, Modules) ->
    Lines = [[atom_to_binary(Module), $\n] || Module <- Modules, is_atom(Module)],
    note(["application", atom_to_list(Name), Lines]).

modules(Session, New) ->
    [
        note(["module", atom_to_list(Module), source(Session, Module, Beam), [Beam || is_list(Beam)]])
     || {Module, Beam} <- beams(New)
    ].

%% The code server's work for a list of all would show in the profile of an idle node.
beams(New) when map_size(New) < 50 ->
    [{Module, Beam} || Module <- maps:keys(New), {file, Beam} <- [code:is_loaded(Module)]];
beams(New) ->
    [Loaded || {Module, _} = Loaded <- code:all_loaded(), is_map_key(Module, New)].

source(none, Module, _Beam) ->
    noted_source(Module);
source(Session, Module, Beam) ->
    Noted = noted_source(Module),
    case Noted =:= "" andalso is_list(Beam) andalso vmscope_nif:needs_source(Session, Module) of
        true -> stripped_source(Module, Beam);
        false -> Noted
    end.

%% A release's modules name their source only in their table of lines, which the VM does not give
%% out. The file server is passed by, since its work would be traced.
stripped_source(Module, Beam) ->
    try
        {ok, Code} = prim_file:read_file(Beam),
        vmscope_nif:source_in(atom_to_binary(Module), uncompressed(Code))
    catch
        error:_ -> ""
    end.

%% OTP 29 does not load what OTP 25 makes of a string in a binary pattern.
uncompressed(Code) when binary_part(Code, 0, 4) =:= <<"FOR1">> -> Code;
uncompressed(Code) -> zlib:gunzip(Code).

%% Unlike `Module:module_info/1', this never loads a module that has just been deleted.
noted_source(Module) ->
    try lists:keyfind(source, 1, erlang:get_module_info(Module, compile)) of
        {source, Source} -> Source;
        false -> ""
    catch
        error:badarg -> ""
    end.

%% @doc The first text says which of the agent's notes it is.
-spec note([unicode:chardata() | integer() | {bytes, iodata()}]) -> binary().
note(Texts) ->
    Payload = <<<<(byte_size(B)):32/little, B/binary>> || B <- lists:map(fun utf8/1, Texts)>>,
    <<?KIND:16/little, (byte_size(Payload)):32/little, Payload/binary>>.

utf8(Number) when is_integer(Number) ->
    integer_to_binary(Number);
utf8({bytes, Bytes}) ->
    iolist_to_binary(Bytes);
%% A module's attributes can hold any term.
utf8(Text) ->
    try unicode:characters_to_binary(Text) of
        Binary when is_binary(Binary) -> Binary;
        _Invalid -> <<>>
    catch
        error:badarg -> <<>>
    end.
