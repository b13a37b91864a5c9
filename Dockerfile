FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/server ./cmd/server && cp /etc/ssl/certs/ca-certificates.crt /out

# The image has no Postgres, so it needs DATABASE_URL. A release builds this stage alone, from its own binaries.
FROM scratch
COPY --from=build /out/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/server /server
USER 65532:65532
ENV AMEND_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["/server"]
