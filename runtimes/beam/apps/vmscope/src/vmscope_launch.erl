%% @private Profiles a VM that `vmscope record' has started, from its boot to its halt.
%%
%% Whatever goes wrong here, the program must run as it would have, so nothing is printed,
%% logged or linked, and the code path stays as it is.
-module(vmscope_launch).

-export([start/0]).

-define(INTERVAL_MS, 200).
%% Loading a module takes milliseconds, so a sampled VM gets only these.
-define(FOR_SAMPLING, [vmscope_request, vmscope_nif, vmscope_notes, vmscope_sampler, vmscope_session]).

%% @doc Returns once the session has started, or failed to.
-spec start() -> ok.
start() ->
    Boot = self(),
    {Pid, Monitor} = spawn_monitor(fun() -> run(Boot) end),
    receive
        {Pid, started} -> demonitor(Monitor, [flush]);
        {'DOWN', Monitor, process, Pid, _} -> true
    end,
    ok.

run(Boot) ->
    try
        Ebin = filename:dirname(code:which(?MODULE)),
        load(Ebin, ?FOR_SAMPLING),
        ok = vmscope_nif:load(),
        true = vmscope_nif:connect(),
        Request = vmscope_request:parse(variable("VMSCOPE_BEAM")),
        Options = vmscope_request:options(Request),
        load(Ebin, [Module || #{mode := exact} <- [Options], Module <- modules(Ebin)]),
        record(vmscope_session:start(Options#{recorder => true}), Request, Boot)
    catch
        _:_ -> ok
    end.

load(Ebin, Modules) ->
    Missing = [atom_to_list(Module) || Module <- Modules, not erlang:module_loaded(Module)],
    lists:foreach(fun(Name) -> {module, _} = code:load_abs(filename:join(Ebin, Name)) end, Missing).

modules(Ebin) ->
    {ok, [{application, vmscope, Keys}]} = file:consult(filename:join(Ebin, "vmscope.app")),
    {modules, Modules} = lists:keyfind(modules, 1, Keys),
    Modules -- [vmscope_relay, vmscope_reach, vmscope_upload, vmscope_node].

variable(Name) ->
    unicode:characters_to_binary(os:getenv(Name, ""), unicode, file:native_name_encoding()).

record({ok, Session}, Request, Boot) ->
    {First, Notes} = vmscope_notes:take(Session, vmscope_notes:new()),
    Wish = vmscope_nif:forward(Session, <<First/binary, (vmscope_request:notes(Request))/binary>>),
    obey(Wish, Session),
    Boot ! {self(), started},
    loop(Wish, Session, Notes);
record({error, Reason}, _Request, _Boot) ->
    {Code, What, Help} = vmscope_request:explain(Reason),
    vmscope_nif:forward(nil, vmscope_notes:warning(Code, [What, "; ", Help])).

loop(off, _Session, _Notes) ->
    ok;
loop(Wish, Session, Notes) ->
    receive
        {vmscope_captured, Session} -> vmscope_session:stop(Session)
    after ?INTERVAL_MS -> ok
    end,
    {Records, Next} = vmscope_notes:take(Session, Notes),
    case vmscope_nif:forward(Session, Records) of
        Wish ->
            loop(Wish, Session, Next);
        Changed ->
            obey(Changed, Session),
            loop(Changed, Session, Next)
    end.

obey(off, Session) -> vmscope_session:stop(Session);
obey(Wish, Session) -> vmscope_session:set_paused(Session, Wish =:= paused).
