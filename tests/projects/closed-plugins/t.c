#include <dlfcn.h>

/* The loader would give each plugin the addresses of the one before. */
int main(int count, char **paths) {
  for (int i = 1; i < count; i++) {
    void *plugin = dlopen(paths[i], RTLD_NOW);
    if (!plugin) return 2;
    ((void (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
  }
  return 0;
}
