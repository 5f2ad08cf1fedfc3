/* Deals an object's frames and rows to the ranks. The frames of all scans that use the object are
 * sorted by row, and each rank gets an equal run of them.
 *
 * For minibatches, the same frames are also dealt into groups that each cover the whole object
 * thinly. */
#pragma once

#include "core/model/problem.h"

/* Gives the data set of each of the object's users its local frames, and the object its bands. */
bool pf_deal_frames(pf_unknown *object);

/* Fits the bands to the grid's present margin, and to a filter that reads `reach` rows on either
 * side. */
void pf_cut_bands(pf_unknown *object, int64_t reach);

/* The groups that a problem's frames can fill, of those that are wanted. It is at least 1. */
int pf_group_count(const pf_problem *problem, int wanted);

/* Orders the local frames of the object's users by group. The groups are the same on any number of
 * ranks. */
bool pf_group_frames(const pf_unknown *object, int groups);

/* The places of a group whose frames touch only rows that this rank owns, wherever they move. If
 * there are none, the range lies at the group's end. */
pf_range pf_interior_places(const pf_forward *model, int group);
