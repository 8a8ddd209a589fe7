#ifndef GRAPHLEASE_INTERNAL_EXPORT_H_
#define GRAPHLEASE_INTERNAL_EXPORT_H_

#define GRAPHLEASE_EXPORT __attribute__((visibility("default")))

#endif  // GRAPHLEASE_INTERNAL_EXPORT_H_
