FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/server ./cmd/server

# The image has no Postgres, so it needs DATABASE_URL.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/server /server
USER 65532:65532
ENV AMEND_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["/server"]
