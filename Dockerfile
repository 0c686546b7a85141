# Any image with Rust 1.95 or later, a C compiler and glibc 2.34 or later, which resolves names in a static binary.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
# The testbed and xtask stay out. Cargo then drops their crates from the lock file, and keeps the others' versions.
RUN sed -i '/"tests\/testbed"/d' Cargo.toml
# The two caches keep the dependencies, downloaded and compiled, from one build to the next.
# Naming the target keeps crt-static away from build scripts and macros, which cannot be static.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,id=rolloutchain-target,target=/source/target \
    target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" \
       cargo build --release --target "$target" --bin rolloutchain-operator \
    && mkdir -p /image/etc/ssl/certs \
    && cp "target/$target/release/rolloutchain-operator" /image/ \
    && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/rolloutchain-operator"]
