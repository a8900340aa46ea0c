// The table that a test and the fake library share through a mapped file.
// table.go writes it, and has the same layout and hash.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 1 << 14, FREE = 0, SET = 1, UNSET = 2 };

typedef struct {
    _Atomic int64_t state, number;
    char key[80], text[96];
} entry;

static entry *table;

// The file lies beside the library, so each copy of the library is a machine of its own.
__attribute__((constructor)) static void map_table(void) {
    Dl_info self;
    char path[4096];
    dladdr(&table, &self);
    snprintf(path, sizeof path, "%s.state", self.dli_fname);
    int fd = open(path, O_RDWR);
    table = mmap(NULL, SLOTS * sizeof(entry), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED) {
        perror(path);
        abort();
    }
    close(fd);
}

// find returns the entry "<scope>/<name>", or NULL if it is not set.
static entry *find(const char *scope, const char *name) {
    char key[sizeof table->key * 2];
    stpcpy(stpcpy(stpcpy(key, scope), "/"), name);
    uint32_t hash = 2166136261u;
    for (const char *c = key; *c; c++) hash = (hash ^ (uint8_t)*c) * 16777619u;
    for (;; hash++) {
        entry *e = &table[hash % SLOTS];
        if (e->state == FREE) return NULL;
        if (strcmp(e->key, key) == 0) return e->state == SET ? e : NULL;
    }
}

// lookup is find with a format. What a GPU does not set, it takes from the scope "*".
__attribute__((format(printf, 2, 3))) static entry *lookup(const char *scope, const char *format, ...) {
    char name[sizeof table->key];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    entry *e = find(scope, name);
    return e || strchr(scope, '.') ? e : find("*", name);
}

static int64_t number_or(entry *e, int64_t fallback) { return e ? e->number : fallback; }

static void count(const char *name, int by) {
    entry *e = find("count", name);
    if (e) e->number += by;
}
