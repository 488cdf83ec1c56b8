# Builds the programs of ERTS, in OTP's source. musl-gcc has no C++ library, which the JIT needs.
system=x86_64-pc-linux-musl
options="-target x86_64-linux-musl"
export ERL_TOP="$PWD" CC="$ZIG cc $options" CXX="$ZIG c++ $options"
export CFLAGS="-O1 -g0 -w -fasynchronous-unwind-tables" CXXFLAGS="-O1 -g0 -w"
(cd erts && ./configure --build=$system --enable-jit --enable-builtin-zlib \
    --without-termcap --disable-esock --disable-sctp)
(cd make && ./configure --build=$system)
build() {
    make TARGET=$system FLAVOR=jit DEP_CC=gcc ERTS_SKIP_DEPEND=true -C "$@"
}
# Zig cannot precompile a header, so only what that needs is made.
header=$system/opt/jit/asmjit/asmjit.hpp.gch
build erts/emulator -f $system/Makefile TYPE=opt generate $header CXX=true
# It links statically, which rules out NIFs, unless it is given a shared library.
build erts/emulator -f $system/Makefile TYPE=opt --assume-old=$header LDFLAGS=/lib/ld-musl-x86_64.so.1
build erts/etc/common -f $system/Makefile TYPE=opt "$PWD/bin/$system/erlexec" "$PWD/bin/$system/inet_gethost"
build erts/epmd/src opt
