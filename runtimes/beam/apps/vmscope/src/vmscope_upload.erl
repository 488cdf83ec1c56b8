%% @private Loads this application's modules and library into a node that has nothing installed.
%% They stay loaded, idle, and serve the next recording.
-module(vmscope_upload).

-export([into/1]).

-define(OLDEST_RELEASE, 25).
-define(PATIENCE_MS, 20000).
-define(LOCAL_MODULES, [vmscope_launch, vmscope_reach, vmscope_relay, vmscope_upload]).

-spec into(node()) -> ok | vmscope_reach:failure().
into(Node) ->
    try
        check(Node),
        lists:foreach(fun(Module) -> module(Node, Module) end, modules() -- ?LOCAL_MODULES),
        library(Node)
    catch
        throw:{error, _, _} = Failure -> Failure;
        error:{erpc, timeout} -> {error, "it does not answer", "try again when it is less busy"};
        error:{erpc, noconnection} -> {error, "the connection was lost", "check that it still runs"}
    end.

check(Node) ->
    Release = call(Node, erlang, system_info, [otp_release]),
    case string:to_integer(Release) of
        {Number, _} when is_integer(Number), Number >= ?OLDEST_RELEASE -> ok;
        _ -> throw({error, ["it runs OTP ", Release], "vmscope needs OTP 25 or later"})
    end,
    Architecture = call(Node, erlang, system_info, [system_architecture]),
    case platform(Architecture) =:= platform(erlang:system_info(system_architecture)) of
        true -> ok;
        false -> throw({error, ["it runs on ", Architecture], "run vmscope on a machine of that kind"})
    end.

%% The vendor and the system's version make no difference to a library.
platform(Architecture) ->
    [Processor | Rest] = string:split(Architecture, "-", all),
    {Processor, [Word || Word <- ["linux", "musl"], lists:member(Word, Rest)]}.

modules() ->
    _ = application:load(vmscope),
    {ok, Modules} = application:get_key(vmscope, modules),
    Modules.

module(Node, Module) ->
    {Module, Code, _File} = code:get_object_code(Module),
    {ok, {Module, Md5}} = beam_lib:md5(Code),
    IsLoaded = call(Node, erlang, module_loaded, [Module]),
    case IsLoaded andalso call(Node, Module, module_info, [md5]) of
        Md5 -> ok;
        false -> load(Node, Module, Code);
        _OtherVersion -> replace(Node, Module, Code)
    end.

%% No process is killed for it: whoever is in the other version keeps it.
replace(Node, Module, Code) ->
    Purge = fun() -> call(Node, code, soft_purge, [Module]) end,
    case Purge() andalso call(Node, code, delete, [Module]) andalso Purge() of
        true -> load(Node, Module, Code);
        false -> throw({error, "another version of vmscope is running in it", "stop that first"})
    end.

load(Node, Module, Code) ->
    case call(Node, code, load_binary, [Module, atom_to_list(Module) ++ ".beam", Code]) of
        {module, Module} ->
            ok;
        {error, Reason} ->
            Message = io_lib:format("it does not load ~w: ~0tp", [Module, Reason]),
            throw({error, Message, "see the node's log"})
    end.

library(Node) ->
    try call(Node, vmscope_nif, now_ns, []) of
        _AlreadyLoaded -> ok
    catch
        error:{exception, _, _} ->
            {ok, Bytes} = file:read_file(filename:join(code:priv_dir(vmscope), "vmscope_nif.so")),
            Folders = [call(Node, os, getenv, ["TMPDIR", "/tmp"]), "/dev/shm", "/var/tmp", "."],
            library(Node, Bytes, Folders, [])
    end.

library(_Node, _Bytes, [], Errors) ->
    {error, ["vmscope's library does not load: ", lists:last(Errors)],
        "it needs a folder that allows executables, such as its TMPDIR, and a C library as new as vmscope's"};
library(Node, Bytes, [Folder | Others], Errors) ->
    case call(Node, vmscope_node, load_library, [Folder, Bytes]) of
        ok -> ok;
        {error, Text} -> library(Node, Bytes, Others, [Text | Errors])
    end.

call(Node, Module, Function, Arguments) ->
    erpc:call(Node, Module, Function, Arguments, ?PATIENCE_MS).
