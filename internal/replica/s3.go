package replica

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"trailctl/internal/vault"
)

// An s3Bucket is the part of an S3 bucket under a prefix.
type s3Bucket struct {
	client       minio.Core
	name, prefix string
}

func splitS3(address string) (name, prefix string, err error) {
	name, prefix, _ = strings.Cut(strings.TrimPrefix(address, vault.S3Scheme), "/")
	prefix = strings.Trim(prefix, "/")
	if s3utils.CheckValidBucketName(name) != nil || strings.Contains(name, ":") || prefix != "" && !fs.ValidPath(prefix) {
		return "", "", errors.New("write it as s3://BUCKET/PREFIX; the endpoint and the credentials come from AWS_ variables")
	}
	if prefix != "" {
		prefix += "/"
	}
	return name, prefix, nil
}

func openS3(address string) (bucket, error) {
	name, prefix, err := splitS3(address)
	if err != nil {
		return nil, err
	}
	client, err := newClient()
	return &s3Bucket{minio.Core{Client: client}, name, prefix}, err
}

// withTimeout ends a request that stalls. It leaves time for size bytes on a slow line.
func withTimeout(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	const bytesPerSecond = 64 << 10
	return context.WithTimeout(ctx, 2*replyTimeout+time.Duration(size/bytesPerSecond)*time.Second)
}

func (b *s3Bucket) put(ctx context.Context, key string, data []byte, lock time.Duration) error {
	ctx, cancel := withTimeout(ctx, int64(len(data)))
	defer cancel()
	opts := minio.PutObjectOptions{DisableContentSha256: true} // which means that it is not sent in signed chunks
	if lock > 0 {
		opts.Mode, opts.RetainUntilDate = minio.Compliance, time.Now().Add(lock+time.Second).UTC().Truncate(time.Second)
	}
	md5Sum, sum := md5.Sum(data), sha256.Sum256(data) // Object Lock demands the MD5
	_, err := b.client.PutObject(ctx, b.name, b.prefix+key, bytes.NewReader(data), int64(len(data)),
		base64.StdEncoding.EncodeToString(md5Sum[:]), hex.EncodeToString(sum[:]), opts)
	return err
}

func (b *s3Bucket) get(ctx context.Context, v version, limit int64) ([]byte, error) {
	ctx, cancel := withTimeout(ctx, limit)
	defer cancel()
	body, info, _, err := b.client.GetObject(ctx, b.name, b.prefix+v.key, minio.GetObjectOptions{VersionID: v.id})
	switch reply := minio.ToErrorResponse(err); {
	case err == nil:
		defer body.Close()
		return readUpTo(body, info.Size, limit)
	case reply.Code == minio.NoSuchKey, reply.Code == minio.NoSuchVersion:
		return nil, fs.ErrNotExist
	case reply.StatusCode/100 == 4 && reply.StatusCode != http.StatusTooManyRequests && reply.StatusCode != http.StatusRequestTimeout:
		return nil, fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil, err
}

func (b *s3Bucket) list(ctx context.Context, prefix string) iter.Seq2[version, error] {
	return func(yield func(version, error) bool) {
		ctx, cancel := withTimeout(ctx, 64<<20)
		defer cancel()
		for info := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix, WithVersions: true}) {
			v := version{strings.TrimPrefix(info.Key, b.prefix), info.VersionID, info.LastModified}
			if !info.IsDeleteMarker && !yield(v, info.Err) {
				return
			}
		}
		if ctx.Err() != nil { // the library then ends as if the list were whole
			yield(version{}, ctx.Err())
		}
	}
}

func (b *s3Bucket) remove(ctx context.Context, v version) (time.Time, error) {
	ctx, cancel := withTimeout(ctx, 0)
	defer cancel()
	asked := time.Now()
	err := b.client.RemoveObject(ctx, b.name, b.prefix+v.key, minio.RemoveObjectOptions{VersionID: v.id})
	if minio.ToErrorResponse(err).StatusCode/100 == 4 {
		const skew = time.Minute // between this clock and the server's
		if _, until, _ := b.client.GetObjectRetention(ctx, b.name, b.prefix+v.key, v.id); until != nil && until.After(asked.Add(-skew)) {
			return until.UTC(), nil
		}
	}
	return time.Time{}, err
}

func (b *s3Bucket) checkLock(ctx context.Context) error {
	ctx, cancel := withTimeout(ctx, 0)
	defer cancel()
	enabled, _, _, _, err := b.client.GetObjectLockConfig(ctx, b.name)
	switch reply := minio.ToErrorResponse(err); {
	case err == nil && enabled != "Enabled", reply.Code == "ObjectLockConfigurationNotFoundError", reply.StatusCode == http.StatusNotImplemented:
		return fmt.Errorf("%w; make the bucket with Object Lock enabled", errCannotLock)
	case reply.StatusCode == http.StatusNotFound, reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: %w", errCannotLock, err)
	}
	return err
}
