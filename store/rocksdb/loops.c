//go:build rocksdb && cgo

#include "loops.h"

#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

typedef struct {
  const char *key, *value;  // no value in a deletion
  uint32_t key_size, value_size;
} row;

static row take_row(const char** page) {
  row r;
  memcpy(&r.key_size, *page, 4);
  memcpy(&r.value_size, *page + 4, 4);
  r.key = *page + 8;
  r.value = r.value_size == CHAINFOLLOW_DELETE ? NULL : r.key + r.key_size;
  *page = r.value ? r.value + r.value_size : r.key + r.key_size;
  return r;
}

static chainfollow_value pinned(rocksdb_pinnableslice_t* pin) {
  chainfollow_value v = {.pin = pin};
  if (pin) v.data = rocksdb_pinnableslice_value(pin, &v.size);
  return v;
}

chainfollow_lookup chainfollow_get(rocksdb_t* db, rocksdb_readoptions_t* options, chainfollow_family* family,
                                   const char* key, size_t key_size, char* buffer, size_t capacity) {
  chainfollow_lookup l = {0};
  l.value = pinned(rocksdb_get_pinned_cf(db, options, family, key, key_size, &l.error));
  l.found = l.value.pin != NULL;
  if (l.found && l.value.size <= capacity) {
    memcpy(buffer, l.value.data, l.value.size);
    rocksdb_pinnableslice_destroy(l.value.pin);
    l.value = (chainfollow_value){.size = l.value.size};
  }
  return l;
}

char* chainfollow_get_many(rocksdb_t* db, rocksdb_readoptions_t* options, chainfollow_family* family,
                           const char* page, size_t count, chainfollow_value* values) {
  const char* keys[CHAINFOLLOW_MAX_KEYS];
  size_t sizes[CHAINFOLLOW_MAX_KEYS];
  rocksdb_pinnableslice_t* pins[CHAINFOLLOW_MAX_KEYS];
  char *errors[CHAINFOLLOW_MAX_KEYS] = {0}, *first = NULL;
  for (size_t i = 0; i < count; i++) {
    row r = take_row(&page);
    keys[i] = r.key;
    sizes[i] = r.key_size;
  }
  rocksdb_batched_multi_get_cf(db, options, family, count, keys, sizes, pins, errors, false);
  for (size_t i = 0; i < count; i++) {
    values[i] = pinned(pins[i]);
    if (first) rocksdb_free(errors[i]);
    else first = errors[i];
  }
  return first;
}

void chainfollow_release(chainfollow_value* values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (values[i].pin) rocksdb_pinnableslice_destroy(values[i].pin);
  }
}

struct chainfollow_scan {
  rocksdb_readoptions_t* options;
  rocksdb_iterator_t* it;
  void (*step)(rocksdb_iterator_t*);
  int taken;      // the row under the iterator has been handed over
  char bounds[];  // which RocksDB points into
};

chainfollow_scan* chainfollow_scan_open(rocksdb_t* db, const rocksdb_snapshot_t* snapshot, chainfollow_family* family,
                                        const char* start, size_t start_size, const char* end, size_t end_size,
                                        int reverse) {
  chainfollow_scan* s = calloc(1, sizeof *s + start_size + end_size);
  if (!s) return NULL;
  s->options = rocksdb_readoptions_create();
  if (snapshot) rocksdb_readoptions_set_snapshot(s->options, snapshot);
  if (start_size) {
    rocksdb_readoptions_set_iterate_lower_bound(s->options, memcpy(s->bounds, start, start_size), start_size);
  }
  if (end_size) {
    rocksdb_readoptions_set_iterate_upper_bound(s->options, memcpy(s->bounds + start_size, end, end_size), end_size);
  }
  s->it = rocksdb_create_iterator_cf(db, s->options, family);
  s->step = reverse ? rocksdb_iter_prev : rocksdb_iter_next;
  (reverse ? rocksdb_iter_seek_to_last : rocksdb_iter_seek_to_first)(s->it);
  return s;
}

chainfollow_filled chainfollow_scan_fill(chainfollow_scan* s, char* page, size_t capacity, int limit) {
  chainfollow_filled f = {.more = 1};
  for (; f.rows < limit; f.rows++) {
    if (s->taken) s->step(s->it);
    s->taken = 0;
    if (!rocksdb_iter_valid(s->it)) {
      rocksdb_iter_get_error(s->it, &f.error);
      f.more = 0;
      break;
    }
    size_t key_size, value_size;
    const char* key = rocksdb_iter_key(s->it, &key_size);
    const char* value = rocksdb_iter_value(s->it, &value_size);
    size_t size = 8 + key_size + value_size;
    if (size > capacity - f.size) {
      if (f.rows == 0) f.size = size;
      break;
    }
    uint32_t header[2] = {key_size, value_size};
    memcpy(page + f.size, header, 8);
    memcpy(page + f.size + 8, key, key_size);
    memcpy(page + f.size + 8 + key_size, value, value_size);
    f.size += size;
    s->taken = 1;
  }
  return f;
}

void chainfollow_scan_close(chainfollow_scan* s) {
  rocksdb_iter_destroy(s->it);
  rocksdb_readoptions_destroy(s->options);
  free(s);
}

void chainfollow_batch_add(rocksdb_writebatch_t* batch, chainfollow_family* family, const char* page, size_t size) {
  for (const char* end = page + size; page < end;) {
    row r = take_row(&page);
    if (r.value) rocksdb_writebatch_put_cf(batch, family, r.key, r.key_size, r.value, r.value_size);
    else rocksdb_writebatch_delete_cf(batch, family, r.key, r.key_size);
  }
}

char* chainfollow_file_add(rocksdb_sstfilewriter_t* file, const char* page, size_t size) {
  char* error = NULL;
  for (const char* end = page + size; page < end && !error;) {
    row r = take_row(&page);
    if (r.value) rocksdb_sstfilewriter_put(file, r.key, r.key_size, r.value, r.value_size, &error);
    else rocksdb_sstfilewriter_delete(file, r.key, r.key_size, &error);
  }
  return error;
}

void chainfollow_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
