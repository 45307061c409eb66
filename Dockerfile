# The webhook, the plugin for a CronJob to run, the C libraries that they link, and no shell.
#
# To package programs that are already built, which pulls no image:
#   tools/dist-rootfs target/release/etcd-guard DIRECTORY
#   buildah build --build-context rootfs=DIRECTORY --tag etcd-guard .

ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package etcd-guard --package kubectl-etcd && \
    tools/dist-rootfs target/release/etcd-guard /rootfs

FROM scratch AS rootfs
COPY --from=build /rootfs /

FROM scratch
COPY --from=rootfs / /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["etcd-guard"]
