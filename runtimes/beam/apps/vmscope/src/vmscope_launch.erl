%% @private Profiles a VM that `vmscope record' has started, from its boot to its halt.
%%
%% Whatever goes wrong here, the program must run as it would have, so nothing is printed,
%% logged or linked, and the code path stays as it is.
-module(vmscope_launch).

-export([start/1]).

-define(INTERVAL_MS, 200).
%% Loading a module takes milliseconds, so a sampled VM gets only these.
-define(FOR_SAMPLING, [
    vmscope_request, vmscope_nif, vmscope_notes, vmscope_specimen, vmscope_rehearsal, vmscope_sampler,
    vmscope_session, vmscope_observers, vmscope_instructions, vmscope_exhibits
]).

%% @doc Returns once the session has started, or failed to. Throws the reason if that cannot go
%% into the recording.
-spec start(vmscope_code:loader()) -> ok.
start(Loader) ->
    Boot = self(),
    {Pid, Monitor} = spawn_monitor(fun() -> run(Boot, Loader) end),
    receive
        {Pid, started} -> demonitor(Monitor, [flush]);
        {'DOWN', Monitor, process, Pid, normal} -> true;
        {'DOWN', Monitor, process, Pid, Failure} -> throw(Failure)
    end,
    ok.

run(Boot, #{load := Load} = Loader) ->
    try
        Load(?FOR_SAMPLING),
        Request = vmscope_request:parse(variable("VMSCOPE_BEAM")),
        _ = [throw({error, Why, vmscope_request:values(help, Request)}) || Why <- vmscope_request:values(refusal, Request)],
        connect(),
        Load(vmscope_observers:modules(Request)),
        Options = vmscope_request:options(Request),
        _ = [load_the_rest(Loader) || #{mode := exact} <- [Options]],
        %% Samples go straight to the journal, and must not come before the VM's version.
        {Opening, Notes} = vmscope_notes:opening(Options),
        _ = vmscope_nif:forward(nil, Opening),
        record(vmscope_session:start(Options#{recorder => true}), Notes, {Request, Options}, Boot)
    catch
        throw:{error, _, _} = Failure ->
            exit(Failure);
        _:Reason ->
            {_Code, What, Help} = vmscope_request:explain(Reason),
            exit({error, What, Help})
    end.

load_the_rest(#{load := Load} = Loader) ->
    Load([vmscope_code]),
    Load(vmscope_code:agent_modules(Loader)).

connect() ->
    case vmscope_nif:load() of
        ok ->
            vmscope_nif:connect() orelse
                throw({error, "it cannot reach vmscope's socket",
                    "run vmscope inside the same sandbox, or attach with --node"});
        {error, {nif, Text}} ->
            throw({error, ["vmscope's library does not load: ", Text],
                ["it needs a vmscope for ", erlang:system_info(system_architecture),
                    ", built with the same C library or an older one"]})
    end.

variable(Name) ->
    unicode:characters_to_binary(os:getenv(Name, ""), unicode, file:native_name_encoding()).

record({ok, Session}, Opened, {Request, Options}, Boot) ->
    {First, Notes} = vmscope_notes:take(Session, Opened),
    {Observers, Warnings} = vmscope_observers:start(Request, Options, Session),
    Wish = vmscope_nif:forward(Session, iolist_to_binary([First, vmscope_request:notes(Request), Warnings])),
    obey(Wish, Session),
    Boot ! {self(), started},
    loop(Wish, Session, Observers, Notes);
record({error, Reason}, _Notes, _Request, _Boot) ->
    {Code, What, Help} = vmscope_request:explain(Reason),
    vmscope_nif:forward(nil, vmscope_notes:warning(Code, [What, "; ", Help])).

loop(off, _Session, Observers, _Notes) ->
    vmscope_observers:stop(Observers);
loop(Wish, Session, Observers, Notes) ->
    receive
        {vmscope_captured, Session} -> vmscope_session:stop(Session)
    after ?INTERVAL_MS -> ok
    end,
    {Records, Next} = vmscope_notes:take(Session, Notes),
    case vmscope_nif:forward(Session, iolist_to_binary([vmscope_observers:take(Observers), Records])) of
        Wish ->
            loop(Wish, Session, Observers, Next);
        Changed ->
            obey(Changed, Session),
            loop(Changed, Session, Observers, Next)
    end.

obey(off, Session) -> vmscope_session:stop(Session);
obey(Wish, Session) -> vmscope_session:set_paused(Session, Wish =:= paused).
